"""The review page, on loopback, for whoever has the token in its address."""

import io
import logging
import secrets
import socket
import threading
from pathlib import Path
from typing import Any

from flask import Blueprint, Flask, Response, abort, request, send_file
from werkzeug.serving import BaseWSGIServer, make_server

from reidbridge.data.images import DamagedImage, load_image
from reidbridge.errors import UserError, printable
from reidbridge.people.page import when
from reidbridge.people.review.session import Session

_LOOPBACK = "127.0.0.1"
_HERE = Path(__file__).parent
_FILES = {
    "": _HERE / "review.html",
    "review.js": _HERE / "review.js",
    "style.css": _HERE.parent / "style.css",
}
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "no-store",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
_LOOKALIKES, _TRACKS_OF_A_PERSON = 8, 500
_LARGEST_PICTURE = (512, 512)


def listen(port: int) -> socket.socket:
    """Port 0 takes a free one."""
    try:
        return socket.create_server((_LOOPBACK, port))
    except (OSError, OverflowError) as error:
        raise UserError(f"Cannot listen on port {port}: {error}.\nLeave out --port.") from error


def server_for(session: Session, listener: socket.socket) -> tuple[BaseWSGIServer, str]:
    """The server, which is yet to be run, and the page's address."""
    token, port = secrets.token_urlsafe(24), listener.getsockname()[1]
    logging.getLogger("werkzeug").setLevel(logging.ERROR)  # its log of requests shows the token
    app = Flask(__name__, static_folder=None)
    app.config["MAX_CONTENT_LENGTH"] = 2**16
    app.register_blueprint(_routes(session), url_prefix=f"/{token}")

    @app.before_request
    def guard() -> None:
        is_local = request.host in (f"{_LOOPBACK}:{port}", f"localhost:{port}")
        is_ours = request.origin in (None, f"http://{request.host}")
        given = request.path.split("/")[1].encode(errors="replace")
        if not (is_local and is_ours and secrets.compare_digest(given, token.encode())):
            abort(403, "Open the address that reidbridge review printed.")

    @app.after_request
    def with_headers(response: Response) -> Response:
        response.headers.update(_HEADERS)
        return response

    server = make_server(_LOOPBACK, port, app, threaded=True, fd=listener.fileno())
    return server, f"http://{_LOOPBACK}:{port}/{token}/"


def _routes(session: Session) -> Blueprint:
    routes, one_at_a_time = Blueprint("review", __name__), threading.Lock()

    @routes.get("/")
    @routes.get("/<any('review.js', 'style.css'):name>")
    def file(name: str = "") -> Response:
        return send_file(_FILES[name])

    @routes.get("/crops/<int:track>/<int:number>")
    def crop(track: int, number: int) -> Response:
        try:
            image = load_image(session.site / session.tracks[track].shown[number])
        except (IndexError, DamagedImage):
            abort(404)
        image.thumbnail(_LARGEST_PICTURE)
        image.save(content := io.BytesIO(), "JPEG", quality=92)
        return Response(content.getvalue(), mimetype="image/jpeg")

    @routes.get("/state")
    def state() -> dict[str, Any]:
        with one_at_a_time:
            session.refresh()
            return _state(session, request.args.get("person", type=int))

    @routes.post("/<any(answer, undo, take_out, join):action>")
    def act(action: str) -> dict[str, Any] | tuple[dict[str, Any], int]:
        if not isinstance(body := request.get_json(), dict):
            abort(400)
        tracks, people = body.get("tracks") or [], body.get("people") or []
        if not (_are_numbers(tracks, len(session.tracks)) and _are_numbers(people, 10**15)):
            abort(400)
        with one_at_a_time:
            session.refresh()
            if body.get("version") != session.version:
                notice = "The answers were changed elsewhere, so this one was not saved."
                return _state(session, None) | {"notice": notice}, 409
            if action == "answer":
                session.answer(None if body.get("unsure") else tracks)
            elif action == "undo":
                session.undo()
            elif action == "take_out" and len(people) == 1:
                staying = [row for row in session.tracks_of(*people) if row not in tracks]
                session.take_out(tracks)
                return _state(session, int(session.people[staying[0]]) if staying else None)
            elif action == "join" and len(people) == 2:
                member = session.tracks_of(people[0])[0]
                session.join(*people)
                return _state(session, int(session.people[member]))
            else:
                abort(400)
            return _state(session, None)

    @routes.errorhandler(UserError)
    def refusal(error: UserError) -> tuple[dict[str, str], int]:
        return {"notice": printable(str(error))}, 422

    return routes


def _are_numbers(given: object, below: int) -> bool:
    return isinstance(given, list) and all(type(n) is int and 0 <= n < below for n in given)


def _state(session: Session, person: int | None) -> dict[str, Any]:
    """All that the page shows: the question, or else that person."""

    def card(at: int) -> dict[str, Any]:
        track = session.tracks[at]
        about = {"camera": track.camera, "when": when(track), "crops": len(track.shown)}
        return about | {"track": at, "person": int(session.people[at])}

    state = {"version": session.version, "gains": session.gains()}
    notice = {"notice": next(session.known.contradictions(), "")}
    if person is not None:
        own = session.tracks_of(person)[:_TRACKS_OF_A_PERSON].tolist()
        alike = session.lookalikes(person, _LOOKALIKES)
        return (
            state
            | notice
            | {"person": person, "own": [*map(card, own)], "alike": [*map(card, alike)]}
        )
    if question := session.question:
        return (
            state
            | notice
            | {"asked": card(question.track), "candidates": [*map(card, question.candidates)]}
        )
    return state | notice
