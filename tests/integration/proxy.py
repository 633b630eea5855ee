"""An nginx reverse proxy for the integration tests."""

import contextlib

from tests.support.servers import find_free_port, start_server

NGINX_CONFIG = """
daemon off; master_process off; pid nginx.pid; events {{}}
http {{
    access_log off;
    client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
    upstream foretrace {{ {servers} }}
    server {{ listen 127.0.0.1:{port}; location {location} {{ {rules} proxy_pass http://foretrace{upstream_path}; }} }}
}}
"""


@contextlib.contextmanager
def start_nginx(directory, ports, location="/", upstream_path="/", rules="", ready_path="health/ready"):
    """Yield a client of an nginx that proxies `location` to `upstream_path` on the servers at `ports`."""
    port, servers = find_free_port(), " ".join(f"server 127.0.0.1:{upstream_port};" for upstream_port in ports)
    (directory / "nginx.conf").write_text(
        NGINX_CONFIG.format(servers=servers, port=port, location=location, upstream_path=upstream_path, rules=rules)
    )
    with start_server(
        ["nginx", "-p", directory, "-c", "nginx.conf", "-e", "stderr"], port, f"{location}{ready_path}"
    ) as proxy:
        yield proxy.client
