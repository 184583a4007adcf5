//! The least that a server could do: no key, no limits, and every answer made beforehand.

use std::convert::Infallible;
use std::fs;
use std::path::Path;

use bytes::Bytes;
use futures_util::{StreamExt, stream};
use http_body_util::{BodyExt, Either, Full, StreamBody};
use hyper::body::{Body as _, Frame, Incoming};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Request, Response};
use hyper_util::rt::TokioIo;
use tokio::net::TcpSocket;
use tokio::sync::watch;

type Frames = stream::BoxStream<'static, Result<Frame<Bytes>, Infallible>>;
type Body = Either<Full<Bytes>, StreamBody<Frames>>;

struct ReadyMade {
    transfer: Bytes,
    update: Bytes,
    evaluation: Bytes,
    updates: watch::Sender<()>,
}

pub(crate) fn run(folder: &Path) {
    let read = |name| Bytes::from(fs::read(folder.join(name)).unwrap());
    let ready_made = &*Box::leak(Box::new(ReadyMade {
        transfer: read("transfer"),
        update: read("update"),
        evaluation: read("evaluation"),
        updates: watch::Sender::new(()),
    }));
    let tls = crate::tls::acceptor(folder);
    tokio::runtime::Runtime::new().unwrap().block_on(async {
        let socket = TcpSocket::new_v4().unwrap();
        socket.set_nodelay(true).unwrap();
        socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
        let listener = socket.listen(65_535).unwrap();
        println!("listening on http://{}", listener.local_addr().unwrap());
        loop {
            let socket = listener.accept().await.unwrap().0;
            let service = service_fn(|request| answer(ready_made, request));
            let http = http1::Builder::new();
            match &tls {
                None => tokio::spawn(http.serve_connection(TokioIo::new(socket), service)),
                Some(tls) => {
                    let socket = TokioIo::new(tls.accept(socket).await.unwrap());
                    tokio::spawn(http.serve_connection(socket, service))
                }
            };
        }
    });
}

async fn answer(
    made: &'static ReadyMade,
    request: Request<Incoming>,
) -> hyper::Result<Response<Body>> {
    let body = match request.uri().path() {
        "/sdk/stream" => {
            let updates = stream::unfold(made.updates.subscribe(), |mut updates| async {
                updates.changed().await.ok()?;
                Some((made.update.clone(), updates))
            });
            let all = stream::iter([made.transfer.clone()]).chain(updates);
            Either::Right(StreamBody::new(
                all.map(|bytes| Ok(Frame::data(bytes))).boxed(),
            ))
        }
        "/update" => {
            made.updates.send_replace(());
            Either::Left(Full::default())
        }
        _ => {
            let mut body = request.into_body();
            while !body.is_end_stream() && body.frame().await.transpose()?.is_some() {}
            Either::Left(Full::new(made.evaluation.clone()))
        }
    };
    Ok(Response::new(body))
}
