//! Long polls: calls that their owning core answers only once it has something new.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::task::Poll;
use std::time::Duration;

use super::view::WaitNote;
use super::{Backend, Exchange, PendingReply};
use crate::coordinator::Client;
use crate::protocol::Name;
use crate::shard::{Call, Outcome};

/// Waits for the first of `replies`, for `duration` at most. The note says how a wait with no reply
/// ended.
pub(super) async fn first_reply<T>(
    backend: &impl Backend,
    replies: &mut [impl PendingReply<T>],
    duration: Duration,
) -> (Option<Outcome<T>>, WaitNote) {
    let mut hold = pin!(backend.hold(duration));
    poll_fn(|context| {
        for reply in &mut *replies {
            if let Poll::Ready(outcome) = Pin::new(reply).poll(context) {
                return Poll::Ready((Some(outcome), WaitNote::Held));
            }
        }
        let is_held = std::task::ready!(hold.as_mut().poll(context));
        let note = if is_held {
            WaitNote::Held
        } else {
            WaitNote::CutShort
        };
        Poll::Ready((None, note))
    })
    .await
}

impl<'x, B: Backend> Exchange<'x, B> {
    /// Runs `call` on the owner of `home`, and lets it wait for `duration` if there is a waiter slot.
    ///
    /// The note is for a reply that has nothing new. The call is sent before the future is made, so
    /// that a held poll does not keep a copy of it.
    pub(super) fn long_poll<'a, C: Call>(
        &'a self,
        client: &'a Client,
        home: &Name,
        call: C,
        duration: Duration,
    ) -> impl Future<Output = Outcome<(C::Reply, WaitNote)>> + use<'a, 'x, B, C> {
        let owner = self.shared().owner(home);
        let slot = client.take_waiter_slot(&self.shared().caps);
        let mut reply = match slot {
            Ok(_) => self.backend.wait(owner, call, self.now()),
            Err(_) => self.backend.call(owner, call, self.now()),
        };
        async move {
            let slot = match slot {
                Ok(slot) => slot,
                Err(cap) => return Ok((reply.await?, WaitNote::NotHeld(cap))),
            };
            // The outcome is in a block of its own, so that a held poll has no space for it.
            let note = {
                let replies = std::slice::from_mut(&mut reply);
                let (outcome, note) = first_reply(self.backend, replies, duration).await;
                drop(slot);
                self.read_clock();
                if let Some(outcome) = outcome {
                    return Ok((outcome?, note));
                }
                note
            };
            reply.end_wait();
            Ok((reply.await?, note))
        }
    }

    /// Holds one waiter slot until any of `calls` has something new, and then abandons them all.
    pub(super) async fn wait_for_any<C: Call>(
        &self,
        client: &Client,
        calls: impl IntoIterator<Item = (Name, C)>,
        duration: Duration,
    ) -> WaitNote {
        let _slot = match client.take_waiter_slot(&self.shared().caps) {
            Ok(slot) => slot,
            Err(cap) => return WaitNote::NotHeld(cap),
        };
        let mut replies = Vec::new();
        for (home, call) in calls {
            let owner = self.shared().owner(&home);
            replies.push(self.backend.wait(owner, call, self.now()));
        }
        let (_, note) = first_reply(self.backend, &mut replies, duration).await;
        self.read_clock();
        note
    }
}
