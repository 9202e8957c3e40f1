//! Compiles the C library. It needs no flags, so the compiler is called directly.

use std::env;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::thread;

fn variable(name: &str) -> Option<String> {
    println!("cargo:rerun-if-env-changed={name}");
    env::var(name).ok().filter(|value| !value.trim().is_empty())
}

/// The setting for this target, under the names that the `cc` crate reads.
fn setting(name: &str) -> Option<String> {
    let target = env::var("TARGET").unwrap();
    variable(&format!("{name}_{target}"))
        .or_else(|| variable(&format!("{name}_{}", target.replace('-', "_"))))
        .or_else(|| variable(name))
}

fn tool(words: &str) -> Command {
    let mut words = words.split_whitespace();
    let mut command = Command::new(words.next().unwrap());
    command.args(words);
    command
}

fn run(command: &mut Command) {
    match command.status() {
        Ok(status) => assert!(status.success(), "{command:?} failed"),
        Err(cause) => {
            panic!("cannot run {command:?}: {cause}; CC names gcc or clang, and AR an archiver")
        }
    }
}

fn sources_in(folder: &Path) -> Vec<PathBuf> {
    let mut found = Vec::new();
    for entry in fs::read_dir(folder).expect("the crate builds within a checkout of tokdraw") {
        let path = entry.unwrap().path();
        if path.is_dir() && !path.ends_with("cuda") {
            found.extend(sources_in(&path));
        } else if path.extension().is_some_and(|extension| extension == "c") {
            found.push(path);
        }
    }
    found.sort();
    found
}

fn main() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    let (src, include) = (root.join("src"), root.join("include"));
    let out = PathBuf::from(env::var_os("OUT_DIR").unwrap());
    let compiler = setting("CC").unwrap_or("cc".into());
    let flags = setting("CFLAGS").unwrap_or_default();
    // Optimised in every profile: nobody debugs through it, and the kernels need inlining.
    let compiler = format!(
        "{compiler} -O2 -fPIC -ffunction-sections {flags} -fno-fast-math -ffp-contract=off"
    );

    let sources = sources_in(&src);
    let object = |index: usize| out.join(format!("{index}.o"));
    let compile = |index: usize| {
        let mut command = tool(&compiler);
        command.arg("-I").arg(&include).arg("-I").arg(&src);
        run(command.arg("-c").arg(&sources[index]).arg("-o").arg(object(index)));
    };
    let jobs = env::var("NUM_JOBS").map_or(1, |jobs| jobs.parse().unwrap());
    thread::scope(|scope| {
        for first in 0..jobs {
            let share = (first..sources.len()).step_by(jobs);
            scope.spawn(|| share.for_each(&compile));
        }
    });

    let archive = out.join("libtokdraw.a");
    let _ = fs::remove_file(&archive); // or it would keep the objects of sources that have gone
    let mut archiver = tool(&setting("AR").unwrap_or("ar".into()));
    run(archiver.arg("crs").arg(&archive).args((0..sources.len()).map(object)));

    println!("cargo:rerun-if-changed={}", src.display());
    println!("cargo:rerun-if-changed={}", include.display());
    println!("cargo:rustc-link-search=native={}", out.display());
    println!("cargo:rustc-link-lib=static=tokdraw");
}
