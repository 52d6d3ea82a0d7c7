from tests.support.tunnels import cloudflared, ngrok, proxy

__all__ = ["cloudflared", "ngrok", "proxy"]
