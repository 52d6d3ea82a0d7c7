from tests.support.tunnels import cloudflared, proxy

__all__ = ["cloudflared", "proxy"]


def test_ingress_check_reports_reachability_in_exit_code(app, proxy):
    assert app.run_command("way-in").stdout == "Polling only: no public URL.\n"
    assert "not running" in app.run_command(f"way-in own-address {proxy.url}").stdout
    assert app.run_command("way-in check").exit_code == 1

    proxy.forced_status = 404
    app.start_engine()
    failed_result = app.run_command("way-in check")
    assert failed_result.exit_code == 1
    assert "HTTP 404" in failed_result.stdout

    proxy.forced_status = None
    proxy.target_url = f"http://127.0.0.1:{app.port}"
    passed_result = app.run_command("way-in check")
    assert passed_result.exit_code == 0
    assert f"Reachable at {proxy.url}" in passed_result.stdout
    status = app.run_json_command("way-in")
    assert status["way_in"] == "own-address"
    assert status["reach"] == "reachable"
    assert status["address"] == proxy.url

    assert app.run_command("way-in polling").exit_code == 0
    assert app.run_json_command("way-in")["reach"] == "off"


def test_ngrok_token_is_read_from_environment_without_keyring(app, monkeypatch):
    result = app.run_command("way-in ngrok", input="token")
    assert result.exit_code == 1
    assert "NGROK_AUTHTOKEN" in result.stderr
    monkeypatch.setenv("NGROK_AUTHTOKEN", "token")
    assert app.run_command("way-in ngrok").exit_code == 0
    assert app.run_json_command("way-in")["way_in"] == "ngrok"
    app.run_command("way-in forget-token")
    assert app.run_json_command("way-in")["way_in"] == "polling"
