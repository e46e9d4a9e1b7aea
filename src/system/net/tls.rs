//! The choice of a TLS implementation.

#[expect(deprecated, reason = "ring lacks post-quantum key exchange, but builds in seconds where aws-lc takes minutes")]
pub fn choose_tls_provider() {
    // This fails only if a program that embeds us has chosen one already.
    let _ = rustls::crypto::ring::default_provider().install_default();
}
