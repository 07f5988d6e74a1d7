//! The times at which a core's held requests end.
//!
//! One of monoio's timers takes 640 bytes, which would be a sixth of a long poll's memory. So all
//! held requests share one, which is set for the earliest of them.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::future::poll_fn;
use std::pin::pin;
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

/// The serial number tells apart two alarms for the same time.
type AlarmKey = (Instant, u64);

#[derive(Default)]
pub struct Alarms {
    /// An alarm is here until it rings or is dropped.
    pending: RefCell<BTreeMap<AlarmKey, Waker>>,
    last_serial: Cell<u64>,
    /// When the task that rings the alarms will next run by itself.
    next_look: Cell<Option<Instant>>,
    ringer: Cell<Option<Waker>>,
}

pub struct Alarm<'a> {
    alarms: &'a Alarms,
    key: AlarmKey,
}

impl Alarms {
    pub fn after(&self, duration: Duration) -> Alarm<'_> {
        let serial = self.last_serial.get() + 1;
        self.last_serial.set(serial);
        Alarm {
            alarms: self,
            key: (Instant::now() + duration, serial),
        }
    }

    /// Rings each alarm at its time, and never returns.
    pub async fn ring(&self) {
        loop {
            let next_look = self.ring_those_due();
            self.next_look.set(next_look);
            let mut sleep = pin!(next_look.map(|at| monoio::time::sleep_until(at.into())));
            poll_fn(|context| {
                if self.next_look.get() != next_look {
                    return Poll::Ready(());
                }
                self.ringer.set(Some(context.waker().clone()));
                match sleep.as_mut().as_pin_mut() {
                    Some(sleep) => sleep.poll(context),
                    None => Poll::Pending,
                }
            })
            .await;
        }
    }

    /// Returns the time of the first alarm that is left.
    fn ring_those_due(&self) -> Option<Instant> {
        let now = Instant::now();
        let mut pending = self.pending.borrow_mut();
        loop {
            let first = pending.first_entry()?;
            let (at, _) = *first.key();
            if at > now {
                return Some(at);
            }
            first.remove().wake();
        }
    }

    fn look_no_later_than(&self, at: Instant) {
        if self.next_look.get().is_none_or(|next_look| at < next_look) {
            self.next_look.set(Some(at));
            if let Some(ringer) = self.ringer.take() {
                ringer.wake();
            }
        }
    }
}

impl Alarm<'_> {
    pub fn poll(&self, context: &Context<'_>) -> Poll<()> {
        let (at, _) = self.key;
        if at <= Instant::now() {
            return Poll::Ready(());
        }
        let waker = context.waker().clone();
        self.alarms.pending.borrow_mut().insert(self.key, waker);
        self.alarms.look_no_later_than(at);
        Poll::Pending
    }
}

impl Drop for Alarm<'_> {
    fn drop(&mut self) {
        self.alarms.pending.borrow_mut().remove(&self.key);
    }
}

#[cfg(test)]
mod tests {
    use monoio::{LegacyDriver, RuntimeBuilder};

    use super::*;

    #[test]
    fn an_alarm_rings_though_a_later_one_was_set_first_and_a_dropped_one_is_forgotten() {
        let alarms: &Alarms = Box::leak(Box::default());
        let builder = RuntimeBuilder::<LegacyDriver>::new().enable_timer();
        builder.build().unwrap().block_on(async {
            monoio::spawn(alarms.ring());
            let late = alarms.after(Duration::from_secs(3600));
            assert!(late.poll(&Context::from_waker(Waker::noop())).is_pending());

            let duration = Duration::from_millis(20);
            for _ in 0..2 {
                monoio::time::sleep(duration).await;
                let started = Instant::now();
                // In a task of its own, the alarm is polled again only if it rings.
                let rung = monoio::spawn(async move {
                    let alarm = alarms.after(duration);
                    poll_fn(|context| alarm.poll(context)).await;
                });
                let patience = Duration::from_secs(60);
                monoio::time::timeout(patience, rung).await.unwrap();
                assert!(started.elapsed() >= duration);
            }
            assert_eq!(alarms.pending.borrow().len(), 1);
            drop(late);
            assert!(alarms.pending.borrow().is_empty());
        });
    }
}
