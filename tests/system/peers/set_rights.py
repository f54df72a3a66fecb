"""Usage: set_rights.py BROKER USER [OPERATION:RESOURCE:NAME...]

Leaves the user with just these ACLs. A name that ends with * is a prefix.
"""

import sys
import time

from confluent_kafka.admin import (
    AclBinding,
    AclBindingFilter,
    AclOperation,
    AclPermissionType,
    AdminClient,
    ResourcePatternType,
    ResourceType,
)

broker, user, *rights = sys.argv[1:]
principal, allow = f"User:{user}", AclPermissionType.ALLOW


def binding(right):
    operation, resource, name = right.split(":")
    pattern = ResourcePatternType.PREFIXED if name.endswith("*") else ResourcePatternType.LITERAL
    return AclBinding(resource, name.removesuffix("*"), pattern, principal, "*", operation, allow)


admin = AdminClient({"bootstrap.servers": broker, "enable.sparse.connections": False})
every = AclBindingFilter(
    ResourceType.ANY, None, ResourcePatternType.ANY, principal, None, AclOperation.ANY, allow
)
wanted = list(map(binding, rights))
admin.delete_acls([every])[every].result()
for created in admin.create_acls(wanted).values():
    created.result()
while set(admin.describe_acls(every).result()) != set(wanted):
    time.sleep(0.02)
