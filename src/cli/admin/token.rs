//! `admin token`: its subcommands.

use clap::{Subcommand, value_parser};

use super::Format;
use super::values::name;
use crate::config::limits::TOKEN_BUDGET_MAX;
use crate::coordinator::Budgets;
use crate::protocol::Name;
use crate::server::admin::Command;

#[derive(Subcommand)]
pub enum TokenAct {
    /// Make a token, and print it once
    Add {
        #[arg(value_parser = name)]
        name: Name,
        /// Reads a minute [default: CHAT_RATE_READ]
        #[arg(long, value_name = "N", value_parser = value_parser!(u64).range(1..=TOKEN_BUDGET_MAX))]
        reads: Option<u64>,
        /// Writes a minute [default: CHAT_RATE_WRITE]
        #[arg(long, value_name = "N", value_parser = value_parser!(u64).range(1..=TOKEN_BUDGET_MAX))]
        writes: Option<u64>,
        /// New rooms a day [default: CHAT_RATE_ROOMS_PER_DAY]
        #[arg(long, value_name = "N", value_parser = value_parser!(u64).range(1..=TOKEN_BUDGET_MAX))]
        rooms: Option<u64>,
        /// Long polls and streams at once [default: CHAT_MAX_WAITERS_PER_IP]
        #[arg(long, value_name = "N", value_parser = value_parser!(u64).range(..=TOKEN_BUDGET_MAX))]
        waiters: Option<u64>,
    },
    /// List the tokens' names and budgets
    List(Format),
    /// Remove a token, and end its long polls and streams
    Remove {
        #[arg(value_parser = name)]
        name: Name,
    },
}

impl From<TokenAct> for Command {
    fn from(act: TokenAct) -> Self {
        match act {
            TokenAct::Add {
                name,
                reads,
                writes,
                rooms,
                waiters,
            } => {
                let budgets = Budgets {
                    reads,
                    writes,
                    rooms,
                    waiters,
                };
                Self::AddToken { name, budgets }
            }
            TokenAct::List(Format { json }) => Self::Tokens { json },
            TokenAct::Remove { name } => Self::RemoveToken { name },
        }
    }
}
