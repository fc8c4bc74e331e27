"""The public output directory over HTTP, with the range requests that PMTiles needs."""

import mimetypes
from pathlib import Path, PurePath

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.responses import Response
from starlette.routing import Mount
from starlette.staticfiles import StaticFiles
from starlette.types import Scope

from geoannot.errors import UsageError

# The Windows registry can map .js to text/plain, which a browser does not run.
mimetypes.add_type("text/javascript", ".js")
mimetypes.add_type("text/css", ".css")


class _PublicFiles(StaticFiles):
    async def get_response(self, path: str, scope: Scope) -> Response:
        # Hidden names are staged output, or the operator's files, such as a store or a git repository.
        if any(part.startswith(".") for part in PurePath(path).parts):
            raise HTTPException(404)
        response = await super().get_response(path, scope)
        response.headers["Cache-Control"] = "no-cache"  # a run may replace any file
        response.headers["X-Content-Type-Options"] = "nosniff"
        return response


def create_public_route(directory: Path) -> Mount:
    """Create the route that serves `directory` at the root."""
    return Mount("/", _PublicFiles(directory=directory, html=True))


def create_public_app(directory: Path) -> Starlette:
    """Create an application that serves only the map in `directory`."""
    # Refusing other directories prevents a mistaken `geoannot serve .` from serving the rides.
    if not (directory / "index.html").is_file():
        raise UsageError(f"There is no map in {directory}. Make one with `geoannot run` or `geoannot demo`.")
    return Starlette(routes=[create_public_route(directory)])
