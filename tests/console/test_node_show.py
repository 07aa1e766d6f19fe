from typer.testing import CliRunner

from facewire_sink.cli.nodes import app


def test_node_show_prints_nested_settings_as_keys_and_values(plain_site):
    settings = {"region": [0, 0, 0.5, 1], "cameras": {"side": {"direction": "in", "tracking": {"min_face_px": 40}}}}
    plain_site.call("POST", "/nodes", json={"name": "porch", "settings": settings})
    output = CliRunner().invoke(app, ["node", "show", "porch"], env=plain_site.environment).stdout
    rows = [" ".join(line.split()) for line in output.splitlines()]
    assert "set region 0.0,0.0,0.5,1.0" in rows
    assert "set cameras side (tracking (min_face_px=40), direction=in)" in rows
