"""Two text resources, a binary one and a template."""

import json
import re

from mcp import MCPError, types

from .content import IMAGE

FIXED = {
    "test://static-text": {"mimeType": "text/plain", "text": "Text that never changes."},
    "test://static-binary": {"mimeType": IMAGE.mime_type, "blob": IMAGE.data},
    "test://watched-resource": {"mimeType": "text/plain", "text": "Text to subscribe to."},
}


async def list_resources(ctx, params):
    return types.ListResourcesResult(
        resources=[
            types.Resource(
                uri=uri,
                name=uri.removeprefix("test://"),
                description=f"Fixed {body['mimeType']} content.",
                mime_type=body["mimeType"],
            )
            for uri, body in FIXED.items()
        ]
    )


async def list_templates(ctx, params):
    template = types.ResourceTemplate(
        uri_template="test://template/{id}/data",
        name="template",
        description="The id, as JSON.",
        mime_type="application/json",
    )
    return types.ListResourceTemplatesResult(resource_templates=[template])


async def read_resource(ctx, params):
    if params.uri in FIXED:
        body = FIXED[params.uri]
    elif match := re.fullmatch(r"test://template/(?P<id>[^/]+)/data", params.uri):
        body = {"mimeType": "application/json", "text": json.dumps(match.groupdict())}
    else:
        raise MCPError(types.INVALID_PARAMS, "No such resource", {"uri": params.uri})
    return types.ReadResourceResult(contents=[{"uri": params.uri, **body}])
