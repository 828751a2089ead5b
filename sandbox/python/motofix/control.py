"""HTTP routes that give the gateway what AWS's APIs do not offer."""

import json
from typing import Any

from flask import Flask, Response, jsonify, request
from moto.awslambda.exceptions import UnknownAliasException, UnknownFunctionException
from moto.awslambda.models import lambda_backends
from moto.cloudformation import parsing
from moto.cloudformation.models import Stack, cloudformation_backends
from moto.core.models import DEFAULT_ACCOUNT_ID as ACCOUNT
from moto.eks.models import eks_backends
from moto.iam.models import iam_backends

from . import REGION
from .events import put_envelope

app = Flask(__name__)


@app.post("/events")
def event() -> Response:
    return jsonify(put_envelope(request.get_json(force=True), ACCOUNT, REGION))


@app.get("/functions/<name>")
def function(name: str) -> Response:
    """Describe a function, or an alias as NAME:ALIAS."""
    name, _, alias = name.partition(":")
    backend = lambda_backends[ACCOUNT][REGION]
    found = backend.get_function(name)
    invoke: dict[str, Any] = next((c.config for c in found.event_invoke_config), {})
    if alias:
        invoke = getattr(backend.get_alias(alias, name), "invoke_config", {})
    return jsonify(
        name=found.function_name,
        arn=found.function_arn,
        role=found.role,
        architecture=found.architectures[0],
        handler=found.handler,
        timeout=int(found.timeout),
        memory=int(found.memory_size),
        environment=found.environment_vars,
        code=found.code_sha_256,
        retries=int(invoke.get("MaximumRetryAttempts", 2)),
        onFailure=invoke.get("DestinationConfig", {}).get("OnFailure", {}).get("Destination", ""),
    )


@app.get("/functions/<name>/code")
def code(name: str) -> Response:
    return Response(lambda_backends[ACCOUNT][REGION].get_function(name).code_bytes)


@app.errorhandler(UnknownAliasException)
@app.errorhandler(UnknownFunctionException)
def unknown(error: Exception) -> Response:
    return Response(str(error), 404)


@app.put("/clusters/<name>")
def cluster(name: str) -> Response:
    """Point an EKS cluster at a real API server."""
    found, given = eks_backends[ACCOUNT][REGION].clusters[name], request.get_json(force=True)
    found.endpoint, found.certificate_authority = given["endpoint"], {"data": given["ca"]}
    return jsonify({})


@app.get("/profiles/<name>")
def profile(name: str) -> Response:
    """Give the ARNs of an instance profile's roles. One that does not exist has none."""
    found = iam_backends[ACCOUNT]["aws"].instance_profiles.get(name)
    return jsonify([role.arn for role in found.roles] if found else [])


@app.get("/roles")
def roles() -> Response:
    """Give each role's policies and boundary, and the key of each encrypted resource."""
    backend = iam_backends[ACCOUNT]["aws"]

    def policy(name: str, document: Any) -> dict[str, Any]:
        parsed = json.loads(document) if isinstance(document, str) else document
        return {"name": name, "document": parsed}

    def managed(found: Any) -> dict[str, Any]:
        return policy(found.name, next(v for v in found.versions if v.is_default).document)

    def describe(role: Any) -> dict[str, Any]:
        inline = [policy(f"{role.name}/{name}", text) for name, text in role.policies.items()]
        boundary = backend.managed_policies.get(role.permissions_boundary_arn)
        trust = str(role.assume_role_policy_document)
        return {
            "policies": inline + [managed(found) for found in role.managed_policies.values()],
            "boundary": [managed(boundary)] if boundary else [],
            "runsCode": "lambda.amazonaws.com" in trust or "states.amazonaws.com" in trust,
        }

    found = {role.name: describe(role) for role in list(backend.roles.values())}
    return jsonify(roles=found, keys=customer_keys())


def customer_keys() -> dict[str, str]:
    """Read the keys from the stacks' templates, since moto's resources drop them."""
    arns = {
        "AWS::DynamoDB::Table": "table_arn",
        "AWS::SQS::Queue": "queue_arn",
        "AWS::SNS::Topic": "arn",
    }
    keys = {}
    for stack in list(cloudformation_backends[ACCOUNT][REGION].stacks.values()):
        if not isinstance(stack, Stack):  # A pool has none of these resources.
            continue
        made = stack.resource_map
        for name, resource in made._resource_json_map.items():
            if resource["Type"] in arns and name in made._parsed_resources:
                given = parsing.clean_json(resource.get("Properties", {}), made)
                table = given.get("SSESpecification", {})
                if key := given.get("KmsMasterKeyId") or table.get("KMSMasterKeyId"):
                    keys[getattr(made[name], arns[resource["Type"]])] = key
    return keys
