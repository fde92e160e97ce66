//! A shared place in S3, or in a server that speaks it.

use std::time::Duration;

use anyhow::{Result, anyhow};
use object_store::aws::{AmazonS3, AmazonS3Builder, AmazonS3ConfigKey};
use object_store::path::Path;
use object_store::{ClientConfigKey, Error, ObjectStore, ObjectStoreExt, RetryConfig};
use tokio::runtime::{self, Runtime};

use super::pack::MAX_PACK;
use super::place::Shelf;

/// The next sync tries again anyway.
const RETRIES: usize = 2;
const RETRY_TIME: Duration = Duration::from_secs(5);

pub struct Bucket {
    store: AmazonS3,
    prefix: Path,
    runtime: Runtime,
}

impl Bucket {
    /// The endpoint, the region and the keys come from the `AWS_…` variables.
    pub fn open(name: &str, prefix: &str) -> Result<Self> {
        // An error only says that there is one already.
        #[allow(
            deprecated,
            reason = "ring has no post-quantum key exchange, but compiles far sooner"
        )]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let retry = RetryConfig {
            max_retries: RETRIES,
            retry_timeout: RETRY_TIME,
            ..RetryConfig::default()
        };
        let mut builder = AmazonS3Builder::from_env().with_bucket_name(name).with_retry(retry);
        let endpoints = [AmazonS3ConfigKey::Endpoint, AmazonS3ConfigKey::S3Endpoint];
        if endpoints
            .iter()
            .filter_map(|key| builder.get_config_value(key))
            .any(|it| it.starts_with("http://"))
        {
            builder =
                builder.with_config(AmazonS3ConfigKey::Client(ClientConfigKey::AllowHttp), "true");
        }
        let runtime = runtime::Builder::new_current_thread().enable_all().build()?;
        Ok(Self { store: builder.build()?, prefix: Path::parse(prefix)?, runtime })
    }

    fn wait<T>(&self, request: impl Future<Output = Result<T, Error>>) -> Result<T> {
        // Each of its errors repeats its causes, but for the last.
        self.runtime.block_on(request).map_err(|error| {
            let error = anyhow::Error::from(error);
            let (whole, root) = (error.to_string(), error.root_cause().to_string());
            if whole.contains(&root) { anyhow!(whole) } else { anyhow!("{whole}: {root}") }
        })
    }
}

fn last_parts(paths: impl Iterator<Item = Path>) -> Vec<String> {
    paths.filter_map(|path| path.filename().map(str::to_owned)).collect()
}

impl Shelf for Bucket {
    fn nodes(&self) -> Result<Vec<String>> {
        let listed = self.wait(self.store.list_with_delimiter(Some(&self.prefix)))?;
        Ok(last_parts(listed.common_prefixes.into_iter()))
    }

    fn files(&self, node: &str) -> Result<Vec<String>> {
        let listed =
            self.wait(self.store.list_with_delimiter(Some(&self.prefix.clone().join(node))))?;
        Ok(last_parts(listed.objects.into_iter().map(|it| it.location)))
    }

    fn read(&self, node: &str, file: &str) -> Result<Result<Vec<u8>>> {
        self.wait(async {
            match self.store.get(&self.prefix.clone().join(node).join(file)).await {
                Ok(object) if object.meta.size > MAX_PACK => {
                    Ok(Err(anyhow!("it is over the limit of {} MiB", MAX_PACK >> 20)))
                }
                Ok(object) => Ok(Ok(object.bytes().await?.into())),
                Err(Error::NotFound { .. }) => Ok(Err(anyhow!("it is gone"))),
                Err(error) => Err(error),
            }
        })
    }

    fn write(&self, node: &str, file: &str, bytes: Vec<u8>) -> Result<()> {
        self.wait(self.store.put(&self.prefix.clone().join(node).join(file), bytes.into()))
            .map(drop)
    }
}
