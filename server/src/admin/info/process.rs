//! INFO's sections about the process: server, memory and CPU.

use std::env;
use std::ffi::CStr;
use std::fmt::{self, Display};
use std::sync::LazyLock;
use std::time::Duration;

use pinion_engine::Context;
use pinion_engine::scripting::Summary;
use pinion_net::Backend;

use crate::VERSION;
use crate::admin::{self, Admin, REDIS_VERSION};
use crate::features::eviction::{self, Breakdown};
use crate::features::metrics;
use crate::os::usage::ProcessorTime;
use crate::runtime::{Fields, RuntimeContext};

pub fn server_section(cx: &mut Context, fields: &mut Fields) {
    static OS: LazyLock<String> = LazyLock::new(|| {
        let system = rustix::system::uname();
        [system.sysname(), system.release(), system.machine()].map(CStr::to_string_lossy).join(" ")
    });
    static EXECUTABLE: LazyLock<String> =
        LazyLock::new(|| env::current_exe().unwrap_or_default().display().to_string());
    // No request is served before the fork that makes a daemon.
    static PROCESS_ID: LazyLock<u32> = LazyLock::new(std::process::id);
    let (admin, rules) = (Admin::of(cx), cx.rules());
    let uptime_seconds = admin.runtime.started.elapsed().as_secs();
    let api = if admin.runtime.backend == Backend::Epoll { "epoll" } else { "io_uring" };
    fields
        .add("redis_version", REDIS_VERSION)
        .add("pinion_version", VERSION)
        .add("redis_mode", admin::mode(&rules.config))
        .add("os", &*OS)
        .add("arch_bits", usize::BITS)
        .add("multiplexing_api", api)
        .add("threads", admin.runtime.cores.len())
        .add("active_threads", admin.runtime.active_cores(&rules.config))
        .add("process_id", *PROCESS_ID)
        .add("run_id", &admin.run_id)
        .add("tcp_port", rules.config.reported_port())
        .add("server_time_usec", cx.now_ms() * 1000)
        .add("uptime_in_seconds", uptime_seconds)
        .add("uptime_in_days", uptime_seconds / (24 * 60 * 60))
        .add("executable", &*EXECUTABLE)
        .add("config_file", rules.config.file.clone().unwrap_or_default().display());
    metrics::info_readiness(cx, fields);
}

pub fn memory(cx: &mut Context, fields: &mut Fields) {
    let (admin, rules, memory) = (Admin::of(cx), cx.rules(), Breakdown::measure(cx));
    add_size(fields, "used_memory", memory.used_bytes as u64);
    add_size(fields, "used_memory_peak", memory.peak_bytes as u64);
    fields
        .add("used_memory_peak_perc", format_args!("{}%", two_decimals(memory.peak_percent())))
        .add("used_memory_overhead", memory.overhead_bytes())
        .add("used_memory_startup", memory.startup_bytes)
        .add("used_memory_dataset", memory.dataset_bytes())
        .add(
            "used_memory_dataset_perc",
            format_args!("{}%", two_decimals(memory.dataset_percent())),
        );
    if let Some((resident, (ratio, bytes))) = memory.resident.zip(memory.fragmentation()) {
        add_size(fields, "used_memory_rss", resident.total_bytes as u64);
        fields
            .add("allocator_resident", resident.anonymous_bytes)
            .add("mem_fragmentation_ratio", two_decimals(ratio))
            .add("mem_fragmentation_bytes", bytes);
    }
    static SYSTEM_BYTES: LazyLock<u64> = LazyLock::new(|| {
        let system = rustix::system::sysinfo();
        system.totalram * u64::from(system.mem_unit)
    });
    add_size(fields, "total_system_memory", *SYSTEM_BYTES);
    add_scripts(fields, cx.shared().scripts.summary());
    add_size(fields, "maxmemory", rules.config.maxmemory);
    let backlog_bytes = memory.replication_bytes.min(rules.config.repl_backlog_size as usize);
    fields
        .add("maxmemory_policy", rules.config.maxmemory_policy.name())
        .add(
            "mem_not_counted_for_evict",
            eviction::exempt_bytes(admin.eviction, &admin.runtime.rules().config),
        )
        .add("mem_replication_backlog", backlog_bytes)
        .add("mem_total_replication_buffers", memory.replication_bytes)
        .add("mem_clients_slaves", memory.replication_bytes - backlog_bytes)
        .add("mem_clients_normal", memory.client_bytes)
        .add("mem_allocator", "mimalloc")
        .flag("active_defrag_running", admin.eviction.is_compacting())
        .add("lazyfree_pending_objects", admin.runtime.reclaimer.pending())
        .add("lazyfreed_objects", eviction::lazily_freed(admin.eviction));
}

fn add_scripts(fields: &mut Fields, scripts: Summary) {
    let interpreter_bytes = scripts.eval_interpreter_bytes + scripts.function_interpreter_bytes;
    add_size(fields, "used_memory_lua", scripts.eval_interpreter_bytes as u64);
    add_size(fields, "used_memory_vm_total", interpreter_bytes as u64);
    add_size(fields, "used_memory_scripts", (scripts.script_bytes + scripts.library_bytes) as u64);
    fields
        .add("used_memory_vm_eval", scripts.eval_interpreter_bytes)
        .add("used_memory_vm_functions", scripts.function_interpreter_bytes)
        .add("used_memory_scripts_eval", scripts.script_bytes)
        .add("used_memory_functions", scripts.library_bytes)
        .add("number_of_cached_scripts", scripts.cached_scripts)
        .add("number_of_functions", scripts.functions)
        .add("number_of_libraries", scripts.libraries);
}

/// Adds a size twice: in bytes, and for people to read.
fn add_size(fields: &mut Fields, name: &str, bytes: u64) {
    fields.add(name, bytes).add(format_args!("{name}_human"), human_size(bytes));
}

fn human_size(bytes: u64) -> impl Display {
    fmt::from_fn(move |f| match (bytes.max(1).ilog2() / 10) as usize {
        power @ 1..=5 => {
            let unit = ["K", "M", "G", "T", "P"][power - 1];
            write!(f, "{}{unit}", two_decimals(bytes as f64 / (1u64 << (10 * power)) as f64))
        }
        _ => write!(f, "{bytes}B"),
    })
}

/// A figure that is not negative. `{:.2}` takes ten times as long, to round the last digit exactly.
pub(super) fn two_decimals(figure: f64) -> impl Display {
    decimals::<2>((figure * 100.0).round_ties_even() as u64)
}

fn seconds(time: Duration) -> impl Display {
    decimals::<6>(time.as_micros() as u64)
}

/// `units` with a point before its last `PLACES` digits. `{:02}` would write each zero by itself.
pub(super) fn decimals<const PLACES: u32>(units: u64) -> impl Display {
    let one = 10u64.pow(PLACES);
    fmt::from_fn(move |f| {
        f.write_str(itoa::Buffer::new().format(units / one))?;
        f.write_str(".")?;
        f.write_str(&itoa::Buffer::new().format(one + units % one)[1..])
    })
}

pub fn cpu(_: &mut Context, fields: &mut Fields) {
    if let Some(time) = ProcessorTime::read() {
        fields.add("used_cpu_sys", seconds(time.system)).add("used_cpu_user", seconds(time.user));
    }
}
