use std::future::ready;
use std::path::{self, PathBuf};
use std::process::Stdio;
use std::{env, fs, io};

use futures::{Stream, StreamExt, stream};
use tempfile::TempDir;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::process::{Child, Command};
use tokio::task::JoinHandle;

use crate::Config;
use crate::decode::MAX_ERROR_BYTES;
use crate::program::{Invocation, Output};

pub fn run(_config: &Config, invocation: Invocation) -> impl Stream<Item = Output> + use<> {
    stream::once(async { Run::start(invocation) }).flat_map(|started| match started {
        Ok(run) => stream::unfold(Some(run), |run| async { Some(run?.next().await) }).left_stream(),
        Err(error) => stream::once(ready(Output::NotStarted(error.to_string()))).right_stream(),
    })
}

/// Dropping this kills the program and removes its folder.
struct Run {
    child: Child,
    stderr: JoinHandle<String>,
    _folder: TempDir,
}

impl Run {
    fn start(invocation: Invocation) -> io::Result<Self> {
        let mut folder = tempfile::Builder::new();
        #[cfg(unix)]
        folder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
        let folder = folder.prefix("inbrowser-").tempdir()?;
        let work = folder.path().join("work");
        fs::create_dir(&work)?;
        fs::write(folder.path().join("system.txt"), invocation.system)?;

        // A relative path means relative to this process, not to the empty folder.
        let program = PathBuf::from(invocation.program);
        let program = if program.iter().count() > 1 { path::absolute(program)? } else { program };
        let inherited =
            invocation.inherited.iter().filter_map(|name| Some((name, env::var_os(name)?)));
        let mut child = Command::new(program)
            .args(invocation.args)
            .current_dir(work)
            .env_clear()
            .envs(inherited)
            .envs(invocation.env)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .kill_on_drop(true)
            .spawn()?;

        // Each pipe has its own task, so that a full one never stalls the others.
        let pipes = child.stdin.take().zip(child.stderr.take());
        let (mut stdin, mut stderr) = pipes.ok_or(io::ErrorKind::BrokenPipe)?;
        tokio::spawn(async move { stdin.write_all(invocation.stdin.as_bytes()).await });
        let stderr = tokio::spawn(async move {
            let mut kept = Vec::new();
            let _ = (&mut stderr).take(MAX_ERROR_BYTES as u64).read_to_end(&mut kept).await;
            let _ = tokio::io::copy(&mut stderr, &mut tokio::io::sink()).await;
            String::from_utf8_lossy(&kept).into_owned()
        });
        Ok(Self { child, stderr, _folder: folder })
    }

    async fn next(mut self) -> (Output, Option<Self>) {
        let mut bytes = Vec::with_capacity(8192);
        if let Some(stdout) = &mut self.child.stdout
            && let Ok(1..) = stdout.read_buf(&mut bytes).await
        {
            return (Output::Stdout(bytes), Some(self));
        }
        let status = self.child.wait().await.ok().and_then(|status| status.code());
        (Output::Exited { status, stderr: self.stderr.await.unwrap_or_default() }, None)
    }
}
