"""Routes of the web UI and Swagger UI, and the Content-Security-Policy of the HTML responses."""

from pathlib import Path

from fastapi import APIRouter
from fastapi.openapi.docs import get_swagger_ui_html
from fastapi.responses import HTMLResponse

from foretrace.service.http.authorization import AuthorizedRoute, require_access
from foretrace.service.state import CurrentService

router = APIRouter(include_in_schema=False, route_class=AuthorizedRoute)
STATIC_DIRECTORY = Path(__file__).parent.parent / "static"
REPORT_SECURITY_POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:"
FRONT_PAGE_SECURITY_POLICY = (
    "default-src 'self'; style-src 'self' 'unsafe-inline'; img-src data:; frame-ancestors 'none'"
)


def build_report_response(html: str) -> HTMLResponse:
    return HTMLResponse(html, headers={"Content-Security-Policy": REPORT_SECURITY_POLICY})


@router.get("/")
@require_access("nothing")
async def get_front_page(service: CurrentService) -> HTMLResponse:
    """Return the web UI. Its `data-access` attribute tells the script to prompt for a key before the first request."""
    html = (
        (STATIC_DIRECTORY / "index.html")
        .read_text("utf-8")
        .replace("{{access}}", "open" if service.settings.is_open else "key")
    )
    return HTMLResponse(html, headers={"Content-Security-Policy": FRONT_PAGE_SECURITY_POLICY})


@router.get("/docs")
@require_access("nothing")
async def get_swagger_ui() -> HTMLResponse:
    """Return Swagger UI, with a script that loads executable examples after the user enters an API key."""
    page = get_swagger_ui_html(
        openapi_url="openapi.json",
        title="Foretrace",
        swagger_js_url="swagger/swagger-ui-bundle.js",
        swagger_css_url="swagger/swagger-ui.css",
        swagger_favicon_url="data:,",
        swagger_ui_parameters={"defaultModelsExpandDepth": 0, "validatorUrl": None},
    )
    script_tag = b'<script src="static/swagger-examples.js"></script>'
    return HTMLResponse(bytes(page.body).replace(b"</body>", script_tag + b"</body>"))
