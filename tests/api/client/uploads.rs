//! A file goes up whole, under its own name, or is refused with the cause.

use std::fs;
use std::time::Duration;

use aist_client::testing::{Fault, Route, Script};
use aist_client::{Item, TaskRequest};
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::support::socket::{listen, read_head};
use crate::support::*;

#[tokio::test]
async fn the_request_is_exactly_one_multipart_field() {
    let item = json!({ "type": "file", "file": { "id": "42", "unknown": true } });
    let (server, client) = answering(json_reply(201, &item)).await;
    assert_eq!(
        client.upload_bytes("отчёт \"1\".txt", "hi").send().await.unwrap(),
        Item::from(item)
    );

    let seen = server.received_requests().await.unwrap().remove(0);
    assert_eq!((seen.method.as_str(), seen.url.path()), ("POST", "/api/files"));
    assert_eq!(seen.headers["authorization"], format!("Bearer {TOKEN}"));
    assert_eq!(seen.headers["content-length"], seen.body.len().to_string());
    let boundary = seen.headers["content-type"].to_str().unwrap().rsplit('=').next().unwrap();
    let expected = format!(
        "--{boundary}\r\nContent-Disposition: form-data; name=\"file\"; filename=\"отчёт \\\"1\\\".txt\"\r\n\
         Content-Type: text/plain\r\n\r\nhi\r\n--{boundary}--\r\n"
    );
    assert_eq!(String::from_utf8(seen.body).unwrap(), expected);
}

#[tokio::test]
async fn names_and_bytes_arrive_intact_and_the_item_is_usable_as_input() {
    let (service, client) = fake(Script::new()).await;
    let folder = tempfile::tempdir().unwrap();
    let large: Vec<u8> = (0..=255).cycle().take(300_000).collect();
    for (name, content) in [
        ("my report.PDF", &large[..]),
        ("Отчёт №1; it's 100%.csv", b"\r\n\r\n--"),
        ("empty.txt", b""),
    ] {
        fs::write(folder.path().join(name), content).unwrap();
        let reported = Log::new();
        let log = reported.clone();
        let upload = client
            .upload_file(folder.path().join(name))
            .on_progress(move |progress| log.push(progress));
        let item = tokio::spawn(upload.send()).await.unwrap().unwrap();
        client.run_task(TaskRequest::new(1, [item]), options()).await.unwrap();

        let file = service.tasks().pop().unwrap().files.remove(0);
        assert_eq!((file.name.as_str(), &*file.content), (name, content));
        let reported = reported.entries();
        let size = content.len() as u64;
        assert!(reported.is_sorted_by_key(|progress| progress.transferred));
        assert_eq!(
            reported.last().map(|last| (last.transferred, last.total)),
            Some((size, Some(size)))
        );
    }
    client.upload_bytes("x", "").file_name(r#"a "b" \c.txt"#).send().await.unwrap();
    assert_eq!(service.uploads()[3].name, r#"a "b" \c.txt"#);
}

#[tokio::test]
async fn what_cannot_work_is_refused_before_it_is_sent() {
    let (service, client) = fake(Script::new()).await;
    let folder = tempfile::tempdir().unwrap();
    let huge = folder.path().join("huge.mp4");
    fs::File::create(&huge).unwrap().set_len((1 << 30) + 1).unwrap();
    for (upload, cause) in [
        (client.upload_file(&huge), "at most 1 GB"),
        (client.upload_file(folder.path()), "not a regular file"),
        (client.upload_file(folder.path().join("gone.txt")), "gone.txt"),
        (client.upload_bytes(" ", "x"), "blank"),
        (client.upload_bytes("a\r\nX-Evil: 1.txt", "x"), "line break"),
    ] {
        assert_mentions(upload.send().await.unwrap_err(), &[cause]);
    }
    assert_eq!(service.request_count(Route::UploadFile), 0);
}

#[tokio::test]
async fn the_service_judges_the_type() {
    let (_service, client) = fake(Script::new()).await;
    assert_eq!(client.upload_bytes("a.exe", "x").send().await.unwrap_err().status(), Some(422));
    let (_server, client) = answering(json_reply(201, &json!({ "ok": true }))).await;
    assert_kind!(client.upload_bytes("a.txt", "x").send().await.unwrap_err(), Decode { .. });
}

#[tokio::test]
async fn an_upload_is_repeated_only_if_it_was_not_accepted() {
    let (service, client) = fake(Script::new()).await;
    service.inject(Route::UploadFile, [Fault::Status(429), Fault::None, Fault::LostReply]);
    client.upload_bytes("a.txt", "whole").send().await.unwrap();
    assert_eq!(&*service.uploads()[0].content, b"whole");
    assert_kind!(client.upload_bytes("b.txt", "x").send().await.unwrap_err(), Transport { .. });
    assert_eq!(service.request_count(Route::UploadFile), 3);
}

#[tokio::test]
async fn a_stalled_upload_fails() {
    let port = listen(|mut stream| async move {
        read_head(&mut stream).await?;
        std::future::pending().await
    })
    .await;
    let builder = builder(format!("http://127.0.0.1:{port}"), TOKEN);
    let client = builder.stall_timeout(Duration::from_millis(200)).build().unwrap();
    let error = client.upload_bytes("a.txt", vec![0; 32 << 20]).send().await.unwrap_err();
    assert_kind!(error, Stalled { .. });
}

#[tokio::test]
async fn a_slow_upload_outlives_both_timeouts() {
    const MEBIBYTES: usize = 100;
    let port = listen(|mut stream| async move {
        read_head(&mut stream).await?;
        let mut buffer = vec![0; 1 << 20];
        for _ in 0..MEBIBYTES {
            tokio::time::sleep(3 * TICK).await;
            stream.read_exact(&mut buffer).await?;
        }
        let item = json!({ "type": "file", "file": {} }).to_string();
        let reply = format!("HTTP/1.1 201 Created\r\ncontent-length: {}\r\n\r\n{item}", item.len());
        stream.write_all(reply.as_bytes()).await?;
        tokio::io::copy(&mut stream, &mut tokio::io::sink()).await.map(drop)
    })
    .await;
    let builder = builder(format!("http://127.0.0.1:{port}"), TOKEN).request_timeout(TICK);
    let client = builder.stall_timeout(Duration::from_millis(2900)).build().unwrap();
    client.upload_bytes("a.txt", vec![0; MEBIBYTES << 20]).send().await.unwrap();
}

#[tokio::test]
async fn a_reply_that_is_the_bare_file_is_read_like_the_item() {
    let file = serde_json::json!({ "id": "42", "name": "a.txt", "provider_data": { "path": "f" } });
    let item = serde_json::json!({ "type": "file", "file": file });
    for reply in [serde_json::json!({ "file": file }), file] {
        let (_server, client) = answering(json_reply(201, &reply)).await;
        assert_eq!(*client.upload_bytes("a.txt", "abc").send().await.unwrap().as_json(), item);
    }
}

#[tokio::test]
async fn a_server_that_hangs_up_on_a_large_file_gives_its_413_or_a_hint() {
    for reply in ["HTTP/1.1 413 Payload Too Large\r\ncontent-length: 0\r\n\r\n", ""] {
        let port = listen(move |mut stream| async move {
            read_head(&mut stream).await?;
            stream.write_all(reply.as_bytes()).await
        });
        let client = client_for(format!("http://127.0.0.1:{}", port.await));
        let error = client.upload_bytes("a.pdf", vec![0; 32 << 20]).send().await.unwrap_err();
        let is_hinted = error.to_string().contains("may be too large");
        assert!(error.status() == Some(413) || is_hinted, "{error}");
    }
}

#[tokio::test]
async fn a_jpeg_is_sent_under_the_extension_that_the_service_takes() {
    let (_service, client) = fake(one_call()).await;
    for name in ["my.photo.jpeg", "my.photo.JPEG"] {
        let item = client.upload_bytes(name, "pixels").send().await.unwrap();
        assert_eq!(item.file().unwrap().name(), Some("my.photo.jpg"));
    }
}
