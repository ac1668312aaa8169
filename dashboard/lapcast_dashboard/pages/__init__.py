"""The pages. Each module's `render_page` renders a `Screen` for a `Viewer`."""
