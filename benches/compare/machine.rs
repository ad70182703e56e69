//! The cores that each party runs on, and what the kernel tells of a process.

use std::fs;
use std::sync::LazyLock;
use std::thread::sleep;
use std::time::{Duration, Instant};

use nix::sched::{CpuSet, sched_getaffinity, sched_setaffinity};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::time::clock_getcpuclockid;
use nix::unistd::Pid;

use crate::support::wait::{DEADLINE, within};

const THIS_THREAD: Pid = Pid::from_raw(0);

/// Read before anything is pinned.
static ALLOWED: LazyLock<Vec<usize>> = LazyLock::new(|| {
    let allowed = sched_getaffinity(THIS_THREAD).unwrap();
    (0..CpuSet::count()).filter(|&core| allowed.is_set(core).unwrap()).collect()
});

#[derive(Clone, Copy)]
pub enum Core {
    /// Whatever is being measured.
    Server,
    Client,
    /// What feeds the server. It shares the client's core if there is no third.
    Registry,
}

impl Core {
    pub fn number(self) -> usize {
        assert!(ALLOWED.len() >= 2, "the benchmark needs two cores: one for the server and one for the client");
        match self {
            Self::Client => ALLOWED[0],
            Self::Server => ALLOWED[ALLOWED.len() - 1],
            Self::Registry => ALLOWED[(ALLOWED.len() - 1) / 2],
        }
    }

    /// A process that `start` spawns is pinned before its first instruction, as under taskset,
    /// so it sizes its threads for one core.
    pub fn launch<T: Send>(self, start: impl FnOnce() -> T + Send) -> T {
        within_cores(self.alone(), start)
    }

    /// Brings back any thread of a process that has chosen a core for itself.
    pub fn confine(self, pid: u32) {
        for thread in fs::read_dir(format!("/proc/{pid}/task")).unwrap() {
            self.pin(Pid::from_raw(thread.unwrap().file_name().to_string_lossy().parse().unwrap()));
        }
    }

    fn pin(self, thread: Pid) {
        sched_setaffinity(thread, &self.alone()).unwrap();
    }

    fn alone(self) -> CpuSet {
        let mut only = CpuSet::new();
        only.set(self.number()).unwrap();
        only
    }
}

/// Makes this process the client, with room for thousands of connections.
pub fn prepare() {
    Core::Client.pin(THIS_THREAD);
    let (_, most) = getrlimit(Resource::RLIMIT_NOFILE).unwrap();
    setrlimit(Resource::RLIMIT_NOFILE, most, most).unwrap();
}

/// For work that is not a server's, such as a build.
pub fn on_every_core<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    let mut all = CpuSet::new();
    ALLOWED.iter().for_each(|core| all.set(*core).unwrap());
    within_cores(all, work)
}

fn within_cores<T: Send>(cores: CpuSet, work: impl FnOnce() -> T + Send) -> T {
    let confined = || {
        sched_setaffinity(THIS_THREAD, &cores).unwrap();
        work()
    };
    std::thread::scope(|scope| scope.spawn(confined).join().unwrap())
}

pub fn describe() -> String {
    let model = field("/proc/cpuinfo", "model name").unwrap_or_else(|| std::env::consts::ARCH.to_owned());
    let memory = megabytes("/proc/meminfo", "MemTotal") / 1000.0;
    let kernel = fs::read_to_string("/proc/sys/kernel/osrelease").unwrap();
    format!("{model}, {} cores, {memory:.0} GB, Linux {}", ALLOWED.len(), kernel.trim())
}

pub fn resident_megabytes(pid: u32) -> f64 {
    megabytes(&format!("/proc/{pid}/status"), "VmRSS")
}

/// The part of resident memory that is the program's own file, which the system shares and may reclaim.
pub fn program_megabytes(pid: u32) -> f64 {
    megabytes(&format!("/proc/{pid}/status"), "RssFile")
}

pub fn peak_megabytes(pid: u32) -> f64 {
    megabytes(&format!("/proc/{pid}/status"), "VmHWM")
}

fn megabytes(path: &str, name: &str) -> f64 {
    let kibibytes: f64 = field(path, name).unwrap().trim_end_matches(" kB").parse().unwrap();
    kibibytes * 1024.0 / 1e6
}

fn field(path: &str, name: &str) -> Option<String> {
    let text = fs::read_to_string(path).ok()?;
    let (_, value) = text.lines().find(|line| line.starts_with(name))?.split_once(':')?;
    Some(value.trim().to_owned())
}

/// The processor time that a process uses from now on.
pub struct CpuMeter {
    pid: u32,
    before: Duration,
    started: Instant,
}

impl CpuMeter {
    pub fn start(pid: u32) -> Self {
        Self { pid, before: cpu_time(pid), started: Instant::now() }
    }

    pub fn used(&self) -> Duration {
        cpu_time(self.pid) - self.before
    }

    /// As a share of one core.
    pub fn busy(&self) -> f64 {
        self.used().div_duration_f64(self.started.elapsed())
    }
}

fn cpu_time(pid: u32) -> Duration {
    clock_getcpuclockid(Pid::from_raw(pid as i32)).and_then(|clock| clock.now()).expect("a server has exited").into()
}

/// Waits until these processes have finished what earlier work left them to do.
pub fn settle(pids: &[u32]) {
    let quiet = within(DEADLINE, || {
        let meters: Vec<_> = pids.iter().map(|&pid| CpuMeter::start(pid)).collect();
        sleep(Duration::from_millis(100));
        meters.iter().all(|meter| meter.busy() < 0.05).then_some(())
    });
    if quiet.is_none() {
        eprintln!("  going on, though a server is still busy after {DEADLINE:?}");
    }
}
