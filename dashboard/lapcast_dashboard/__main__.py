"""Entry point of `python -m lapcast_dashboard`."""

from lapcast_dashboard.cli.main import main

raise SystemExit(main())
