//! Counts running jobs against their limits.

use std::collections::HashMap;
use std::sync::Arc;

use inbrowser_contract::ErrorCode;
use parking_lot::Mutex;

use crate::Limits;
use crate::reply::Refusal;

#[derive(Default)]
pub struct Slots(Arc<Mutex<Taken>>);

#[derive(Default)]
struct Taken {
    total: u32,
    by_owner: HashMap<String, u32>,
}

/// One job's share of the limits, given back on drop.
pub struct Slot {
    taken: Arc<Mutex<Taken>>,
    owner: Option<String>,
}

impl Slots {
    pub fn take(&self, owner: Option<&str>, limits: &Limits) -> Result<Slot, Refusal> {
        let refuse = |who: &str, count: u32| {
            let message = format!("{who} the limit of {count} running jobs. Wait for one to end.");
            Err(Refusal::new(ErrorCode::RateLimited, message))
        };
        let mut taken = self.0.lock();
        if taken.total >= limits.max_running_jobs {
            return refuse("The relay is at", limits.max_running_jobs);
        }
        if let Some(owner) = owner {
            let owned = taken.by_owner.get(owner).copied().unwrap_or(0);
            if owned >= limits.max_jobs_per_owner {
                return refuse("You are at", limits.max_jobs_per_owner);
            }
            taken.by_owner.insert(owner.into(), owned + 1);
        }
        taken.total += 1;
        Ok(Slot { taken: Arc::clone(&self.0), owner: owner.map(Into::into) })
    }

    pub fn taken(&self) -> u32 {
        self.0.lock().total
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        let mut taken = self.taken.lock();
        taken.total -= 1;
        if let Some(owner) = self.owner.take()
            && let Some(owned @ 2..) = taken.by_owner.remove(&owner)
        {
            taken.by_owner.insert(owner, owned - 1);
        }
    }
}
