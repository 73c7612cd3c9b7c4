"""The address of an AWS service, chosen as botocore chooses it."""

from __future__ import annotations

import re

from ...catalog.location import CloudLocation, first_value

ANY_SERVICE = "AWS_ENDPOINT_URL"
IGNORES_URLS = "ignore_configured_endpoint_urls"

# By the start of a region's name: the partition's domain, and its domain for IPv4 and IPv6 together.
# From botocore 1.45.8's partitions.json.
_PARTITIONS = {
    "cn-": ("amazonaws.com.cn", "api.amazonwebservices.com.cn"),
    "eusc-": ("amazonaws.eu", "api.amazonwebservices.eu"),
    "us-iso-": ("c2s.ic.gov", "api.aws.ic.gov"),
    "us-isob-": ("sc2s.sgov.gov", "api.aws.scloud"),
    "us-isof-": ("csp.hci.ic.gov", "api.aws.hci.ic.gov"),
    "eu-isoe-": ("cloud.adc-e.uk", "api.cloud-aws.adc-e.uk"),
    "": ("amazonaws.com", "api.aws"),
}


def is_on(setting: str, location: CloudLocation | None = None) -> bool:
    """A switch of the AWS configuration. Where botocore has read it, that covers the variable too."""
    if location and setting in location.profile:
        return bool(location.profile[setting])
    return (first_value([f"AWS_{setting.upper()}"]) or "").lower() == "true"


def configured_url(service: str, location: CloudLocation) -> str | None:
    """The address that the variables or the profile give the service."""
    if is_on(IGNORES_URLS, location):
        return None
    name, profile = service.replace("-", "_"), location.profile
    in_variables = first_value([f"{ANY_SERVICE}_{name.upper()}", ANY_SERVICE])
    return in_variables or profile.get(f"{name}.endpoint_url") or profile.get("endpoint_url")


def regional_url(service: str, location: CloudLocation) -> str:
    region = location.require_region()
    domains = next(domains for start, domains in _PARTITIONS.items() if region.startswith(start))
    name = f"{service}-fips" if is_on("use_fips_endpoint", location) else service
    return f"https://{name}.{region}.{domains[is_on('use_dualstack_endpoint', location)]}"


def is_bedrock(hostname: str) -> bool:
    """Whether it is one of Bedrock's public or VPC endpoints. Most other hosts in AWS's domains are its customers'."""
    domains = "|".join(re.escape(domain) for pair in _PARTITIONS.values() for domain in pair)
    return bool(re.fullmatch(rf"(vpce-[\w-]+\.)?bedrock[a-z-]*\.[a-z]+(-[a-z]+)+-\d+\.(vpce\.)?({domains})", hostname))
