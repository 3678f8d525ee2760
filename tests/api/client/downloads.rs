//! A file comes down whole to the place that the caller named, or not at all.

use std::fs;
use std::path::Path;
use std::time::Duration;

use aist_client::testing::{Fault, Route, Script};
use aist_client::{CancellationToken, Client};
use serde_json::json;
use tokio::io::AsyncWriteExt;
use wiremock::{MockServer, ResponseTemplate};

use crate::support::socket::{listen, read_head};
use crate::support::*;

fn names_in(folder: &Path) -> Vec<String> {
    let names = folder.read_dir().unwrap().map(|entry| entry.unwrap().file_name());
    names.map(|name| name.into_string().unwrap()).collect()
}

async fn with_storage(url: &str, stall_timeout: Duration) -> (MockServer, Client) {
    let (api, _) = answering(json_reply(200, &json!({ "url": url }))).await;
    let builder =
        builder(api.uri(), TOKEN).header("x-team", "billing").stall_timeout(stall_timeout);
    (api, builder.build().unwrap())
}

/// Storage that promises 100 bytes, sends `sent` of them one by one, and then hangs up or hangs.
async fn trickling(sent: usize, hangs: bool) -> String {
    let port = listen(move |mut stream| async move {
        read_head(&mut stream).await?;
        stream.write_all(b"HTTP/1.1 200 OK\r\ncontent-length: 100\r\n\r\n").await?;
        for _ in 0..sent {
            tokio::time::sleep(3 * TICK).await;
            stream.write_all(b"x").await?;
        }
        if hangs { std::future::pending().await } else { Ok(()) }
    })
    .await;
    format!("http://127.0.0.1:{port}")
}

#[tokio::test]
async fn an_output_file_reaches_a_writer_or_a_path_with_progress() {
    let content = "я".repeat(200_000);
    let (service, client) = fake(Script::new().reply_file("../../evil.txt", content.clone())).await;
    let file = client.run_task(request(), options()).await.unwrap().files().remove(0);
    service.inject(Route::DownloadFile, [Fault::Status(503), Fault::LostRequest]);

    let mut received = Vec::new();
    let reported = Log::new();
    let log = reported.clone();
    let download = client
        .download_file(&file)
        .on_progress(move |progress| log.push((progress.transferred, progress.total)));
    assert_eq!(download.to_writer(&mut received).await.unwrap(), 400_000);
    assert_eq!(received, content.as_bytes());
    assert_eq!(reported.entries().last(), Some(&(400_000, Some(400_000))));

    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("mine");
    fs::write(&path, "older").unwrap();
    tokio::spawn(client.download_file(&file).to_path(path.clone())).await.unwrap().unwrap();
    assert_eq!(
        (fs::read_to_string(path).unwrap(), names_in(folder.path())),
        (content, vec!["mine".into()])
    );

    assert_kind!(
        client.download_file(&file).to_path(folder.path()).await.unwrap_err(),
        InvalidInput { .. }
    );
    let error =
        client.download_file(&file).to_path(folder.path().join("no/such")).await.unwrap_err();
    assert_kind!(error, Io { action: "write", .. });
    let full = std::io::Cursor::new(Box::<[u8]>::from([0; 4]));
    assert_kind!(
        client.download_file(&file).to_writer(full).await.unwrap_err(),
        Io { path: None, .. }
    );
}

#[tokio::test]
async fn storage_gets_the_path_as_text_and_no_secret() {
    let (storage, _) = answering(ResponseTemplate::new(200)).await;
    let (api, client) = with_storage(&format!("{}/bucket/", storage.uri()), HOUR).await;
    client.download_file(&stored_at("/files/a b?#я")).to_writer(Vec::new()).await.unwrap();

    let asked = api.received_requests().await.unwrap().remove(0);
    assert_eq!(
        (asked.url.path(), asked.headers["x-team"].as_bytes()),
        ("/api/storage/base", &b"billing"[..])
    );
    let seen = storage.received_requests().await.unwrap().remove(0);
    assert_eq!(seen.url.path(), "/bucket/files/a%20b%3F%23%D1%8F");
    assert!(!seen.headers.contains_key("authorization") && !seen.headers.contains_key("x-team"));

    for path in ["files/../../secret", ""] {
        let error = client.download_file(&stored_at(path)).to_writer(Vec::new()).await.unwrap_err();
        assert_kind!(error, InvalidInput { .. });
    }
}

#[tokio::test]
async fn a_failed_download_leaves_no_partial_file_and_the_older_one_whole() {
    let (missing, _) = answering(ResponseTemplate::new(404)).await;
    for (url, stall_timeout, cause) in [
        (trickling(3, false).await, HOUR, "connection broke"),
        (trickling(3, true).await, Duration::from_secs(1), "nothing moved"),
        (missing.uri(), HOUR, "404"),
        ("not a URL".into(), HOUR, "`url`"),
    ] {
        let (api, _) = with_storage(&url, stall_timeout).await;
        let builder = builder(api.uri(), TOKEN).stall_timeout(stall_timeout);
        let client = builder.retry_policy(no_retries()).build().unwrap();
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("report");
        fs::write(&path, "older").unwrap();
        assert_mentions(
            client.download_file(&stored_at("a")).to_path(&path).await.unwrap_err(),
            &[cause],
        );
        assert_eq!(
            (fs::read(path).unwrap(), names_in(folder.path())),
            (b"older".into(), vec!["report".into()])
        );
    }
}

#[tokio::test]
async fn a_dropped_download_leaves_nothing() {
    let (_api, client) = with_storage(&trickling(3, true).await, HOUR).await;
    let folder = tempfile::tempdir().unwrap();
    let begun = CancellationToken::new();
    let fire = begun.clone();
    let download = client.download_file(&stored_at("a")).on_progress(move |_| fire.cancel());
    assert!(begun.run_until_cancelled(download.to_path(folder.path().join("new"))).await.is_none());
    assert_eq!(names_in(folder.path()), [""; 0]);
}

#[tokio::test]
async fn a_slow_download_outlives_both_timeouts() {
    let (api, _) = with_storage(&trickling(100, false).await, HOUR).await;
    let limit = Duration::from_millis(2900);
    let client =
        builder(api.uri(), TOKEN).request_timeout(limit).stall_timeout(limit).build().unwrap();
    assert_eq!(client.download_file(&stored_at("a")).to_writer(Vec::new()).await.unwrap(), 100);
}

#[cfg(unix)]
#[tokio::test]
async fn a_replaced_file_keeps_its_permissions_and_its_links() {
    use std::os::unix::fs::{PermissionsExt, symlink};

    let (storage, _) = answering(ResponseTemplate::new(200).set_body_string("newer")).await;
    let (_api, client) = with_storage(&storage.uri(), HOUR).await;
    let folder = tempfile::tempdir().unwrap();
    let [target, link] = ["target", "link"].map(|name| folder.path().join(name));
    fs::write(&target, "older").unwrap();
    fs::set_permissions(&target, fs::Permissions::from_mode(0o600)).unwrap();
    symlink(&target, &link).unwrap();

    client.download_file(&stored_at("a")).to_path(&link).await.unwrap();

    assert_eq!(fs::read_to_string(&target).unwrap(), "newer");
    assert_eq!(fs::metadata(&target).unwrap().permissions().mode() & 0o777, 0o600);
}
