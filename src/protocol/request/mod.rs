//! What a client can ask for. Each **operation** has one request type here, and one reply type in
//! [`super::reply`].
//!
//! A field of a request is a parameter of its operation, by every way in. The query, the JSON body
//! and a tool's arguments are all decoded into it, and its doc comment is what OpenAPI says of it.
//! An MCP tool shows only the comment's first sentence. A field that the original server would
//! ignore names its extension with `x-extension`, for `agent.json` and for clients to check.

mod conditions;
mod coordination;
mod decode;
mod fields;
mod notes;
mod rooms;
mod schema;
mod signature;
mod watch_lists;

use schemars::{Schema, SchemaGenerator};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

pub use conditions::{Condition, Conditions};
pub use coordination::{Keep, Take};
pub use decode::{Given, Source, parse_flag};
pub use fields::{Form, LenientFlag, LenientNumber, StrictNumber, Text, Unchecked, Wait};
pub use notes::{DeleteNote, ListNotes, ReadNote, SetNote};
pub use rooms::{ExportRoom, ListRooms, ReadRoom, Say, Search, Watch};
pub(super) use schema::schema;
pub use schema::{Parameter, tool_name};
pub use signature::{Signature, Signer, clock_nonce};
pub use watch_lists::{WatchItem, WatchList, WatchedNamespace, WatchedRoom};

use super::reply::{self, Reply, Warning};
use super::{Name, Namespace, NoteId, Refusal};

/// What a request needs in order to run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// Nothing, even on a private server. Health checks are open.
    Open,
    /// A token on a private server, and no budget. Documents are free.
    Free,
    Read,
    Write,
}

/// Something that a request reads or writes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Resource {
    Room(Name),
    Namespace(Namespace),
    Note(NoteId),
}

/// The request of one operation.
pub trait OperationRequest<'a>: Deserialize<'a> + Into<Request<'a>> {
    /// What the operation answers in JSON.
    type Reply: DeserializeOwned;

    /// The request that has these parameters and no others.
    fn with(parameters: &[(&'static str, &'a str)]) -> Result<Self, Refusal> {
        let mut given = Given::default();
        for (name, value) in parameters {
            given.add(Source::Direct, *name, value.as_bytes());
        }
        given.decode()
    }
}

/// Defines `Operation` and `Request` from rows of the form `Type: access "path" -> Reply,`. The path
/// is where our own client sends the request.
macro_rules! operations {
    ($($operation:ident: $access:ident $path:literal -> $reply:ty,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Operation { $($operation),* }

        #[derive(Clone, Debug, Serialize)]
        #[serde(untagged)]
        pub enum Request<'a> { $($operation($operation<'a>)),* }

        impl Operation {
            pub const ALL: &[Self] = &[$(Self::$operation),*];

            pub const fn access(self) -> Access {
                match self { $(Self::$operation => Access::$access),* }
            }

            pub fn path(self) -> &'static str {
                match self { $(Self::$operation => $path),* }
            }

            pub fn reply_schema(self, generator: &mut SchemaGenerator) -> Schema {
                match self { $(Self::$operation => generator.subschema_for::<$reply>()),* }
            }

            fn request_schema(self, generator: SchemaGenerator) -> Schema {
                match self { $(Self::$operation => generator.into_root_schema_for::<$operation>()),* }
            }

            fn decode_fields<'a>(self, given: &mut Given<'a>) -> Result<Request<'a>, Refusal> {
                match self { $(Self::$operation => given.decode().map(Request::$operation)),* }
            }
        }

        impl Request<'_> {
            pub fn operation(&self) -> Operation {
                match self { $(Self::$operation(_) => Operation::$operation),* }
            }
        }

        $(impl<'a> From<$operation<'a>> for Request<'a> {
            fn from(request: $operation<'a>) -> Self {
                Self::$operation(request)
            }
        }

        impl<'a> OperationRequest<'a> for $operation<'a> {
            type Reply = $reply;
        })*
    };
}

operations! {
    ReadRoom: Read "/r/{room}" -> Reply<reply::RoomPage>,
    Say: Write "/r/{room}" -> Reply<reply::Posted>,
    ExportRoom: Read "/r/{room}/export" -> reply::Message,
    Watch: Read "/watch" -> Reply<reply::WatchPage>,
    ListRooms: Read "/rooms" -> Reply<reply::RoomList>,
    ListNotes: Read "/kv/{ns}" -> Reply<reply::KeyList>,
    ReadNote: Read "/kv/{ns}/{key}" -> Reply<reply::NoteState<'static>>,
    SetNote: Write "/kv/{ns}/{key}" -> Reply<reply::NoteWritten>,
    DeleteNote: Write "/kv/{ns}/{key}/delete" -> Reply<reply::NoteDeleted>,
    Take: Write "/take/{ns}/{nick}" -> Reply<reply::Assignment<'static>>,
    WhoAmI: Free "/whoami" -> Reply<reply::Rights>,
    ReadDocument: Free "/{path}" -> serde_json::Value,
}

/// Show your token's name, scope, budgets and expiry. With no token, the budgets are your address's.
#[derive(Clone, Debug, Serialize, Deserialize, schemars::JsonSchema)]
#[schemars(extend("x-extension" = "whoami"))]
pub struct WhoAmI<'a> {
    /// JSON in place of text.
    pub format: Form,
    #[serde(skip)]
    borrows: std::marker::PhantomData<&'a str>,
}

/// Read one of the documents in which the server describes itself.
#[derive(Clone, Debug, Serialize, Deserialize, schemars::JsonSchema)]
pub struct ReadDocument<'a> {
    /// The document's path, without its first slash.
    #[serde(borrow)]
    pub path: Text<'a>,
}

impl Operation {
    /// Returns the request, and the signs that a write is not what its sender meant.
    pub fn decode(self, mut given: Given<'_>) -> Result<(Request<'_>, Vec<Warning>), Refusal> {
        let request = match self.decode_fields(&mut given) {
            // The protocol names a missing author before a bad text.
            Err(refusal)
                if refusal.facts().field.as_deref() == Some("text")
                    && !given.has_any(&["nick", "from", "did"]) =>
            {
                return Err(Refusal::missing_field("from"));
            }
            decoded => decoded?,
        };
        if matches!(self, Self::SetNote | Self::DeleteNote | Self::Take) {
            conditions::refuse_misspelt(self, &given)?;
        }
        let warnings = match self.access() {
            Access::Write => given.warnings(),
            Access::Open | Access::Free | Access::Read => Vec::new(),
        };
        Ok((request, warnings))
    }
}

impl<'a> Request<'a> {
    /// Passes `check` all that the request names. It writes them if its operation is a write.
    pub fn check_names<E>(
        &self,
        mut check: impl FnMut(Resource) -> Result<(), E>,
    ) -> Result<(), E> {
        match self {
            Self::ReadRoom(ReadRoom { room, .. })
            | Self::Say(Say { room, .. })
            | Self::ExportRoom(ExportRoom { room, .. }) => check(Resource::Room(*room)),
            Self::Watch(watch) => {
                let rooms = watch.r.0.iter().map(|it| Resource::Room(it.room));
                let namespaces = watch.kv.0.iter().map(|it| Resource::Namespace(it.ns));
                // The write of the note that `keep` names is admitted by itself, if it comes to one.
                rooms
                    .chain(namespaces)
                    .chain(watch.keep.0.map(Resource::Note))
                    .try_for_each(check)
            }
            Self::Take(take) => check(Resource::Namespace(take.ns)),
            Self::ListNotes(list) => check(Resource::Namespace(list.ns)),
            Self::ReadNote(read) => check(Resource::Note(read.id())),
            // Such a write is compared with every other note there, and its refusal names them.
            Self::SetNote(set) if set.if_free => check(Resource::Namespace(set.ns)),
            Self::SetNote(set) => check(Resource::Note(set.id())),
            Self::DeleteNote(deletion) => check(Resource::Note(deletion.id())),
            Self::ListRooms(_) | Self::WhoAmI(_) | Self::ReadDocument(_) => Ok(()),
        }
    }

    /// The DID that the request claims to be signed by.
    pub fn signer(&self) -> Option<&str> {
        match self {
            Self::Say(Say { signature, .. })
            | Self::SetNote(SetNote { signature, .. })
            | Self::DeleteNote(DeleteNote { signature, .. }) => signature.did(),
            _ => None,
        }
    }

    /// Sets the signature to what `sign` makes of the string that it must cover, given `nonce`.
    pub fn sign(
        &mut self,
        nonce: &str,
        sign: impl FnOnce(String) -> Result<Signature, Refusal>,
    ) -> Result<(), Refusal> {
        match self {
            Self::Say(say) => say.signature = sign(say.to_sign(nonce, &say.swept()?))?,
            Self::SetNote(set) => set.signature = sign(set.to_sign(nonce, &set.swept()?))?,
            Self::DeleteNote(deletion) => deletion.signature = sign(deletion.to_sign(nonce))?,
            _ => panic!("{:?} takes no signature", self.operation()),
        }
        Ok(())
    }
}
