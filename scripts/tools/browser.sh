# Opens the page that `davit profile --html` writes.
command -v chromium >/dev/null || debian chromium
