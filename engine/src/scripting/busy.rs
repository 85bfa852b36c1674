//! Scripts that run too long: telling the host, and being killed.

use parking_lot::Mutex;
use pinion_resp::{OwnedRequest, Reply, Request};

use crate::{Context, Error};

const NANOS_PER_MS: u64 = 1_000_000;
/// How often the host gets to answer other clients.
const HOST_INTERVAL_NANOS: u64 = NANOS_PER_MS;

const KILLED: Error = Error::fixed("ERR Script killed by user with SCRIPT KILL...");
const NOT_BUSY: Error = Error::fixed("NOTBUSY No scripts in execution right now.");
const UNKILLABLE: Error = Error::fixed(
    "UNKILLABLE Sorry the script already executed write commands against the dataset. You can \
     either wait the script termination or kill the server in a hard way using the SHUTDOWN NOSAVE \
     command.",
);

/// What other threads may know of a script that has passed the threshold.
struct Notice {
    /// The name of the function, unless it is an EVAL script.
    function: Option<Vec<u8>>,
    request: OwnedRequest,
    duration_ms: u64,
    has_written: bool,
    is_killed: bool,
}

/// The busy script, if there is one. The lock is never held while Lua or the host runs.
#[derive(Default)]
pub struct Busy(Mutex<Option<Notice>>);

impl Busy {
    pub fn kill(&self, function: bool) -> Result<(), Error> {
        let mut notice = self.0.lock();
        let notice = notice.as_mut().ok_or(NOT_BUSY)?;
        if notice.has_written {
            return Err(UNKILLABLE);
        }
        if notice.function.is_some() != function {
            let right = if function { "SCRIPT" } else { "FUNCTION" };
            return Err(Error::coded(format!(
                "BUSY Redis is busy running a script. You can only call {right} KILL or SHUTDOWN \
                 NOSAVE."
            )));
        }
        notice.is_killed = true;
        Ok(())
    }

    /// Writes the `running_script` of FUNCTION STATS.
    pub fn write_running_function(&self, reply: &mut Reply) {
        let Some(Notice { function: Some(name), request, duration_ms, .. }) = &*self.0.lock()
        else {
            return reply.null();
        };
        reply.map(3);
        reply.bulk("name");
        reply.bulk(name);
        reply.bulk("command");
        reply.bulks(request.as_request().iter());
        reply.bulk("duration_ms");
        reply.integer(*duration_ms as i64);
    }

    /// Changes the notice, unless the script has been killed.
    fn update(&self, change: impl FnOnce(&mut Notice)) -> Result<(), Error> {
        let mut notice = self.0.lock();
        let notice = notice.as_mut().filter(|notice| !notice.is_killed).ok_or(KILLED)?;
        change(notice);
        Ok(())
    }
}

/// Watches one run of a script.
pub struct Watchdog<'a> {
    request: Request<'a>,
    function: Option<&'a [u8]>,
    started_nanos: u64,
    /// When the host is next told, if ever.
    due_nanos: Option<u64>,
    is_busy: bool,
    has_written: bool,
}

impl<'a> Watchdog<'a> {
    #[inline]
    pub fn start(cx: &mut Context, request: Request<'a>, function: Option<&'a [u8]>) -> Self {
        let threshold_nanos = cx.settings().busy_reply_threshold_ms.saturating_mul(NANOS_PER_MS);
        let is_watched = threshold_nanos > 0 && cx.holds_all_shards();
        let started_nanos = if is_watched { cx.host.nanos() } else { 0 };
        let due_nanos = is_watched.then(|| started_nanos.saturating_add(threshold_nanos));
        Self { request, function, started_nanos, due_nanos, is_busy: false, has_written: false }
    }

    pub fn has_written(&self) -> bool {
        self.has_written
    }

    /// Fails if the script must stop.
    pub fn tick(&mut self, cx: &mut Context) -> Result<(), Error> {
        let Some(due_nanos) = self.due_nanos else { return Ok(()) };
        let now_nanos = cx.host.nanos();
        if now_nanos < due_nanos {
            return Ok(());
        }
        let duration_ms = (now_nanos - self.started_nanos) / NANOS_PER_MS;
        if !self.is_busy {
            self.is_busy = true;
            log::warn!("A script is still running after {duration_ms} ms; clients now get -BUSY");
            *cx.shared().scripts.busy.0.lock() = Some(Notice {
                function: self.function.map(<[u8]>::to_vec),
                request: self.request.to_owned(),
                duration_ms,
                has_written: self.has_written,
                is_killed: false,
            });
        }
        let errands = cx.host.script_is_busy(&cx.caller, self.function.is_some());
        errands.into_iter().for_each(|errand| errand(cx));
        self.due_nanos = Some(cx.host.nanos() + HOST_INTERVAL_NANOS);
        cx.shared().scripts.busy.update(|notice| notice.duration_ms = duration_ms)
    }

    /// Makes the script unkillable, or fails if it has been killed already.
    #[inline]
    pub fn before_write(&mut self, cx: &Context) -> Result<(), Error> {
        if self.is_busy {
            cx.shared().scripts.busy.update(|notice| notice.has_written = true)?;
        }
        self.has_written = true;
        Ok(())
    }

    #[inline]
    pub fn finish(&self, cx: &mut Context) {
        if self.is_busy {
            *cx.shared().scripts.busy.0.lock() = None;
            cx.host.script_ended().into_iter().for_each(|errand| errand(cx));
        }
    }
}
