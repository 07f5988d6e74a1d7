//! What the views of rooms and notes share.

use std::io::Write;

use crate::config::Settings;
use crate::coordinator::WaiterCap;

pub(super) fn push_all<const N: usize>(out: &mut Vec<u8>, parts: [&str; N]) {
    for part in parts.iter() {
        out.extend_from_slice(part.as_bytes());
    }
}

/// A cap on waiting requests, in the words of a reply.
pub(super) struct CapWords {
    pub holder: &'static str,
    pub max: u64,
    setting: &'static str,
}

impl CapWords {
    pub fn of(cap: WaiterCap, settings: &Settings) -> Self {
        match cap {
            WaiterCap::PerClient => Self {
                holder: "your IP",
                max: settings.max_waiters_per_ip,
                setting: "max_waiters_per_ip",
            },
            WaiterCap::PerToken(max) => Self {
                holder: "your token",
                max: max.into(),
                setting: "waiters",
            },
            WaiterCap::Total => Self {
                holder: "the server",
                max: settings.max_waiters_total,
                setting: "max_waiters_total",
            },
        }
    }
}

/// What a reply says of a wait that brought nothing.
#[derive(Clone, Copy)]
pub(super) enum WaitNote {
    None,
    Held,
    CutShort,
    NotHeld(WaiterCap),
}

impl WaitNote {
    pub fn close_json(self, out: &mut Vec<u8>) {
        let ending = match self {
            Self::None => "}\n",
            Self::Held => ",\"wait_held\":true}\n",
            Self::CutShort | Self::NotHeld(_) => ",\"wait_held\":false}\n",
        };
        push_all(out, [ending]);
    }

    pub fn write_footer(self, settings: &Settings, out: &mut Vec<u8>) {
        let _ = match self {
            Self::None | Self::Held => return,
            Self::CutShort => writeln!(
                out,
                "# wait: not held — the connection is closing. Keep both of its directions open \
                 until the reply comes"
            ),
            Self::NotHeld(cap) => {
                let CapWords {
                    holder,
                    max,
                    setting,
                } = CapWords::of(cap, settings);
                writeln!(
                    out,
                    "# wait: not held — {holder} is at its cap of {max} long polls ({setting}). \
                     Pause before the next poll; /watch waits on many rooms with one"
                )
            }
        };
    }
}
