import json
import os
import subprocess
import sys

from lapcast_dashboard.web.settings import SETTINGS

# Starts the real server, with uvicorn's `run` replaced by a function that prints the settings.
SCRIPT = """
import json, streamlit, uvicorn
from lapcast_dashboard.cli.main import main
from lapcast_dashboard.web.settings import SETTINGS

def print_settings(server, sockets):
    print(json.dumps({name: streamlit.get_option(name) for name in SETTINGS}))

uvicorn.Server.run = print_settings
main(["--no-browser", "--port", "0"])
"""


def test_settings_override_the_user_config_and_environment(tmp_path):
    (tmp_path / ".streamlit").mkdir()
    (tmp_path / ".streamlit" / "config.toml").write_text(
        '[browser]\ngatherUsageStats = true\n[server]\nheadless = false\nbaseUrlPath = "other"\n'
    )
    env = os.environ | {"STREAMLIT_BROWSER_GATHER_USAGE_STATS": "true"}
    output = subprocess.check_output([sys.executable, "-c", SCRIPT], cwd=tmp_path, env=env)
    assert json.loads(output.splitlines()[-1]) == SETTINGS
