"""The file in which release 0.1.0 stored the revision and a digest of the rules that it last pushed."""

import hashlib
from pathlib import Path

from msgspec.structs import replace

from voxlatch.paths import path_exists
from voxlatch.roster.manifest import Manifest


def apply_push_marker(marker_path: Path, manifest: Manifest, rules_text: str) -> Manifest:
    """Return `manifest` with the revision that 0.1.0 would have pushed: one more after a manual edit."""
    if manifest.history or not path_exists(marker_path):
        return manifest
    pushed_revision, _, pushed_digest = marker_path.read_text(errors="replace").partition(" ")
    digest = hashlib.sha256(f"{manifest.stranger_rate} {rules_text}".encode()).hexdigest()
    is_edited = digest != pushed_digest and pushed_revision == str(manifest.revision)
    return replace(manifest, revision=manifest.revision + is_edited)
