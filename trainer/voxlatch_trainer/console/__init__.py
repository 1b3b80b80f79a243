"""The console: the web pages of `voxlatch serve`. They call `admin` and `enrollment`, as the commands do."""
