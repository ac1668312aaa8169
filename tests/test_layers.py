"""Imports run downward only."""

import ast
import subprocess
import sys
from pathlib import Path

import lapcast

LAYERS = """common race events track library mixed_models priors sources mock_services ratings
features simulation catalog forecasting explanation tactics championship live training evaluation
arguments api __init__""".split()
UI_PACKAGES = ("lapcast_dashboard", "streamlit", "plotly")


def iter_imports(path):
    """Yield the first two components of every name that the file at `path` imports."""
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{name.name}".split(".")[:2] for name in node.names)
        elif isinstance(node, ast.Import):
            yield from (f"{name.name}.".split(".")[:2] for name in node.names)


def list_imports_by_module(package):
    root = Path(package.__file__).parent
    return {path.relative_to(root): list(iter_imports(path)) for path in root.rglob("*.py")}


def test_the_pipeline_imports_only_lower_layers():
    violations = []
    for path, imported in list_imports_by_module(lapcast).items():
        higher_layers = LAYERS[LAYERS.index(path.parts[0].removesuffix(".py")) + 1 :]
        for package, name in imported:
            if package in UI_PACKAGES or (package == "lapcast" and name in higher_layers):
                violations.append((str(path), package, name))
    assert violations == []


def list_loaded_modules(code):
    script = f"import sys; {code}; print(*sys.modules)"
    return set(subprocess.check_output([sys.executable, "-c", script], text=True).split())


def test_serving_loads_neither_training_nor_evaluation():
    loaded_modules = list_loaded_modules(
        "import lapcast_dashboard.web.server, lapcast_dashboard.cli.predict"
    )
    assert "lapcast.forecasting" in loaded_modules
    assert not {"lapcast.training", "lapcast.evaluation", "shap"} & loaded_modules


def test_the_api_loads_no_ui_package_until_a_chart_is_requested():
    loaded_modules = list_loaded_modules("import lapcast; lapcast.forecast")
    assert "lapcast.api" in loaded_modules
    assert not set(UI_PACKAGES) & loaded_modules


def test_the_package_and_the_entry_point_import_no_large_library():
    loaded_modules = list_loaded_modules("import lapcast, lapcast_dashboard.cli.main")
    assert "lapcast" in loaded_modules
    assert not {"numpy", "pandas", "streamlit", "xgboost", "fastf1"} & loaded_modules
