//! The Debian package, from building it to resolving through it.

use std::fs;

use tempfile::TempDir;

use super::shipped;
use crate::support::namespace::cover_file;
use crate::support::process::isolated;
use crate::support::*;

#[test]
fn the_installed_package_becomes_the_hosts_nameserver() {
    in_namespace(|| {
        let root = TempDir::new().unwrap();
        let path = |relative: &str| root.path().join(relative);
        let mut build = isolated(shipped("deploy/debian/build"));
        build.env("DPKG_DEB_COMPRESSOR_TYPE", "none");
        let package = run(build.arg(env!("CARGO_BIN_EXE_keyway")).current_dir(&root)).success();
        fs::create_dir_all(path("var/lib/dpkg")).unwrap();
        let mut dpkg = program("dpkg");
        dpkg.arg("--root").arg(root.path()).args(["--log=/dev/null", "--force-depends", "--force-script-chrootless"]);
        run(dpkg.env("PATH", "/usr/sbin:/usr/bin:/sbin:/bin").arg("--install").arg(path(package.trim()))).success();
        for file in ["usr/share/bash-completion/completions/keyway", "usr/share/man/man1/keyway.1.gz"] {
            assert!(fs::metadata(path(file)).unwrap().len() > 200, "{file}");
        }

        // systemd looks for the unit's programs and for other units on the real root.
        let [service, socket] = ["service", "socket"].map(|kind| path(&format!("lib/systemd/system/keyway.{kind}")));
        let unit = fs::read_to_string(&service).unwrap();
        let unit = unit.replace("/usr/bin/keyway ", &format!("{} ", path("usr/bin/keyway").display()));
        fs::write(&service, &unit).unwrap();
        let verified = run(program("systemd-analyze").args(["verify", "--man=no"]).args([service, socket]));
        assert!(!verified.stderr.contains("keyway"), "{}", verified.stderr);
        verified.success();

        let depends = run(program("dpkg-deb").arg("--field").arg(path(package.trim())).arg("Depends")).success();
        let owner = run(program("dpkg-query").args(["--search", "*/bin/kill"])).success();
        assert!(unit.contains("=/bin/kill ") && depends.contains(owner.split(':').next().unwrap()), "{depends}");

        let start = unit.lines().find_map(|line| line.strip_prefix("ExecStart=")).unwrap();
        let start = start.replace("/etc/keyway", path("etc/keyway").to_str().unwrap());
        let mut words = start.split(' ');
        let consul = Consul::start();
        consul.register(&Instance::new("web", "10.0.0.5", 80));
        let mut command = isolated(words.next().unwrap());
        command.args(words).args(["--dns", "127.0.0.1:53"]).env("STATE_DIRECTORY", path("var/lib/keyway"));
        let mut keyway = Process::spawn(command.env("CONSUL_HTTP_ADDR", consul.url()).current_dir("/"));
        keyway.wait_until("readiness", |_| Http::new("http://127.0.0.1:8680").is_ok("/readyz"));

        cover_file("/etc/resolv.conf", &fs::read_to_string(shipped("deploy/resolv.conf/resolv.conf")).unwrap());
        assert!(run(program("getent").args(["hosts", "web"])).success().starts_with("10.0.0.5 "));
        assert!(keyway.stop().success() && path("var/lib/keyway/catalog.state").exists());
    });
}
