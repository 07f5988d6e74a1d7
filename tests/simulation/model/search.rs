//! Looking for a moment at which the rules give an answer.

use technocore_chat::protocol::refusal::Kind;
use technocore_chat::protocol::{Name, Seq, Timestamp};

use super::rules::View;
use super::{Change, History, Model, Rules, Tick, Version};
use crate::operation::{Answer, Operation};

impl Model {
    /// The earliest version at which the operation gives an accepted answer, and the changes that it makes there.
    pub(super) fn search(
        &self,
        operation: &Operation,
        sent: Tick,
        capped: Option<Kind>,
        accept: impl Fn(&Answer) -> bool,
    ) -> Option<(Version, Vec<Change>)> {
        let name = operation.home();
        let history = &self.names[&operation.home()];
        let try_at = |version: Version, writing: bool| {
            self.views(history, &name, version, sent, capped)
                .iter()
                .find_map(|view| {
                    let (answer, changes) = view.decide(operation);
                    let is_write = changes.first().is_some_and(|change| !change.is_reap());
                    let fits = is_write == writing && history.continues_with(version, &changes);
                    (fits && accept(&answer)).then_some((version, changes))
                })
        };
        // A core answers its writes in the order in which it made them.
        let next = history.next_to_explain();
        let as_write = (next + 1 < history.revisions.len())
            .then(|| try_at(next, true))
            .flatten();
        as_write.or_else(|| {
            (history.last_seen_before(sent)..history.revisions.len())
                .find_map(|at| try_at(at, false))
        })
    }

    /// Every way in which one version may have looked to a request between `sent` and now.
    pub(super) fn views<'a>(
        &'a self,
        history: &'a History,
        name: &Name,
        version: Version,
        sent: Tick,
        capped: Option<Kind>,
    ) -> Vec<View<'a>> {
        let settings = &*self.settings;
        let state = &history.revisions[version].state;
        let cuts = history.cuts[self.host]
            .iter()
            .rposition(|(.., absorbed)| absorbed.is_some_and(|tick| tick < sent))
            .unwrap_or(0);
        let times = self
            .clock
            .iter()
            .rposition(|(tick, _)| *tick < sent)
            .unwrap_or(0);
        // What had expired before the clock stepped back may stay expired.
        let highest = self.highest_time(0);
        let unexpired_from = |now: Timestamp| -> Seq {
            let expired = |at| {
                name.classes().ephemeral && at < now.minus_seconds(settings.ephemeral_ttl_seconds)
            };
            state
                .messages
                .iter()
                .take_while(|(_, message)| expired(message.at))
                .last()
                .map_or(0, |last| last.1.seq + 1)
        };
        let is_key_namespace = self.key_namespaces.contains(name);
        let rules = self.rules_since(sent);
        let reach = settings.cluster_reach();
        let first_in_reach = reach.map_or(0, |reach| state.head.saturating_sub(reach));
        let mut views = Vec::new();
        for &(cut, ..) in &history.cuts[self.host][cuts..] {
            let firsts = distinct(cut.first, history.last_cut(self.host).first);
            for &(_, now) in &self.clock[times..] {
                let nonces_from = cut.first;
                let ids_from = (cut, now);
                let plain = View {
                    settings,
                    state,
                    later: &history.revisions[version + 1..],
                    rules: rules[0],
                    cut,
                    now,
                    unexpired_from: 0,
                    forgotten_nonce: 0,
                    nonces_from,
                    ids_from,
                    capped,
                };
                let expiries = unexpired_from(now).max(first_in_reach)
                    ..=unexpired_from(highest).max(first_in_reach);
                let mut some: Vec<_> = expiries
                    .map(|unexpired_from| View {
                        unexpired_from,
                        ..plain
                    })
                    .collect();
                // A core refuses what it has forgotten of any key note, and so of other names too.
                if is_key_namespace {
                    let plain = some[0];
                    some.extend(self.forgotten_nonces.iter().map(|&forgotten_nonce| View {
                        forgotten_nonce,
                        ..plain
                    }));
                }
                vary(&mut some, firsts, |view, first| view.nonces_from = first);
                let later_cut = Some(history.last_cut(self.host)).filter(|last| {
                    firsts.is_some() || (last.saved > cut.saved && !state.holes.is_empty())
                });
                vary(&mut some, later_cut, |view, cut| view.ids_from.0 = cut);
                vary(&mut some, distinct(now, highest), |view, time| {
                    view.ids_from.1 = time
                });
                views.extend(some);
            }
        }
        let count = views.len();
        for rules in &rules[1..] {
            for place in 0..count {
                views.push(View {
                    rules,
                    ..views[place]
                });
            }
        }
        views
    }

    /// Every set of rules that may have been in force at some moment since request `sent`.
    pub(super) fn rules_since(&self, sent: Tick) -> Vec<&Rules> {
        let history = &self.names[&Name::SERVER];
        let revisions = &history.revisions[history.last_seen_before(sent)..];
        revisions
            .iter()
            .map(|revision| &revision.state.rules)
            .collect()
    }
}

fn distinct<T: PartialEq>(usual: T, other: T) -> Option<T> {
    (usual != other).then_some(other)
}

/// Adds a copy of each view that has the `other` value.
fn vary<'a, T: Copy>(views: &mut Vec<View<'a>>, other: Option<T>, set: impl Fn(&mut View<'a>, T)) {
    if let Some(other) = other {
        let count = views.len();
        views.extend_from_within(..);
        for view in views[count..].iter_mut() {
            set(view, other);
        }
    }
}
