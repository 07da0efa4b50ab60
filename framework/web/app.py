"""The dashboard's Flask application: its pages, its JSON API, and the check of the token that guards both."""

from hmac import compare_digest

import msgspec
from flask import Flask, Response, abort, request
from werkzeug.exceptions import HTTPException, ServiceUnavailable

from framework.errors import ClusterError
from framework.system import clock
from framework.views import Update
from framework.web import documents, metrics
from framework.web.master_client import MasterClient
from framework.web.rendering import render
from framework.web.skew import hot_keys, input_sizes
from framework.web.timeline import MAX_WIDTH, Timeline

HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "Cache-Control": "no-store",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


def create_app(source: MasterClient, token: str) -> Flask:
    """Return the application. All but its static files need the token."""
    app = Flask(__name__)

    @app.before_request
    def require_token() -> None:
        # The token is never taken from a cookie, which a browser would also send to the host's other ports,
        # and on behalf of other sites. So neither request forgery nor DNS rebinding can make use of it.
        bearer = request.authorization.token if request.authorization else None
        given = bearer or request.args.get("token", "")
        if request.endpoint != "static" and not compare_digest(given.encode(), token.encode()):
            abort(401, "This needs the dashboard's token. `mapreduce status` prints the address with it.")

    @app.after_request
    def add_headers(response: Response) -> Response:
        response.headers.update(HEADERS)
        if response.status_code == 401:
            response.headers["WWW-Authenticate"] = "Bearer"
        return response

    app.register_error_handler(HTTPException, _explain)
    app.register_error_handler(ClusterError, lambda error: _explain(ServiceUnavailable(str(error))))
    _add_pages(app, source)
    _add_api(app, source)
    return app


def _add_pages(app: Flask, source: MasterClient) -> None:
    @app.get("/")
    def cluster_page() -> str:
        return render("cluster.html", cluster=source.cluster(), now=clock.now())

    @app.get("/jobs")
    def jobs_page() -> str:
        return render("jobs.html", jobs=source.cluster().jobs, now=clock.now())

    @app.get("/jobs/<job_id>")
    def job_page(job_id: str) -> str:
        update, now = _find(source, job_id), clock.now()
        job, width = update.job, request.args.get("width", MAX_WIDTH, type=int)
        return render(
            "job.html",
            job=job,
            slots=update.slots,
            output=documents.output(update),
            now=now,
            timeline=Timeline(job, now, width),
            sizes=input_sizes(job),
            hot_keys=hot_keys(job),
        )


def _add_api(app: Flask, source: MasterClient) -> None:
    @app.get("/api/nodes")
    def nodes() -> Response:
        return _json(documents.nodes(source.cluster(jobs=False)))

    @app.get("/api/jobs")
    def jobs() -> Response:
        return _json([documents.job(view) for view in source.cluster().jobs])

    @app.get("/api/jobs/<job_id>")
    def job(job_id: str) -> Response:
        return _json(documents.job_in_full(_find(source, job_id)))

    @app.delete("/api/jobs/<job_id>")
    def cancel(job_id: str) -> Response:
        source.cancel(job_id)
        view = _find(source, job_id).job
        if view.state in ("succeeded", "failed"):
            abort(409, f"Job {job_id} has already {view.state}.")
        return _json(documents.job(view))

    @app.get("/metrics")
    def scrape() -> Response:
        return Response(metrics.exposition(source.cluster()), content_type=metrics.CONTENT_TYPE)


def _find(source: MasterClient, job_id: str) -> Update:
    """Return a job with its attempts and output, or end the request with a 404."""
    update = source.job(job_id)
    if not update:
        abort(404, f"The master knows no job {job_id}.")
    return update


def _json(document: object) -> Response:
    return Response(msgspec.json.encode(document) + b"\n", mimetype="application/json")


def _explain(error: HTTPException) -> Response:
    """Return the response for an error: JSON for programs, and a page for people."""
    if request.path.startswith(("/api/", "/metrics")):
        response = _json({"error": error.description})
    else:
        # A browser loads a page with no Authorization header, but the page's script may yet send a stored
        # token. So such an error is provisional, and is hidden at first.
        provisional = error.code == 401 and "Authorization" not in request.headers
        response = Response(render("error.html", error=error, provisional=provisional))
    response.status_code = error.code or 500
    response.headers.extend(header for header in error.get_headers() if header[0] != "Content-Type")
    return response
