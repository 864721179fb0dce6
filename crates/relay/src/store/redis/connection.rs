//! The native connection of the Redis store.

use async_trait::async_trait;
use redis::aio::{ConnectionLike, ConnectionManager, ConnectionManagerConfig};
use redis::cluster::ClusterClient;
use redis::{Client, RedisError, Script};

use super::{Error, REDIS_SCRIPT, RedisScript, RedisStore, Result, TIMEOUT};

struct Connection<C> {
    connection: C,
    script: Script,
}

impl RedisStore {
    /// Connects to `redis://…`, or `rediss://…` for TLS. With `+cluster` after either scheme, the
    /// address is one node of a cluster. There is one connection per server, and it reconnects.
    pub async fn connect(url: &str) -> Result<Self> {
        inbrowser_providers::install_tls();
        let script = Script::new(REDIS_SCRIPT);
        if let Some((scheme, address)) = url.split_once("+cluster://") {
            let client = ClusterClient::builder([format!("{scheme}://{address}")]).build()?;
            let connection = client.get_async_connection().await?;
            return Ok(Self::new(Connection { connection, script }));
        }
        // The relay does its own retrying.
        let config = ConnectionManagerConfig::new()
            .set_number_of_retries(0)
            .set_connection_timeout(Some(TIMEOUT))
            .set_response_timeout(Some(TIMEOUT));
        let connection = ConnectionManager::new_with_config(Client::open(url)?, config).await?;
        Ok(Self::new(Connection { connection, script }))
    }
}

#[async_trait]
impl<C: ConnectionLike + Clone + Send + Sync> RedisScript for Connection<C> {
    async fn run(&self, key: String, args: Vec<String>) -> Result<Vec<String>> {
        Ok(self.script.key(key).arg(args).invoke_async(&mut self.connection.clone()).await?)
    }
}

impl From<RedisError> for Error {
    fn from(error: RedisError) -> Self {
        Self::Failed(error.to_string())
    }
}
