"""Usage: set_password.py BROKER USER PASSWORD

Sets the user's password for both SCRAM mechanisms.
"""

import os
import sys

from confluent_kafka.admin import (
    AdminClient,
    ScramCredentialInfo,
    ScramMechanism,
    UserScramCredentialUpsertion,
)

broker, user, password = sys.argv[1:]
admin = AdminClient({"bootstrap.servers": broker, "enable.sparse.connections": False})
for mechanism in [ScramMechanism.SCRAM_SHA_256, ScramMechanism.SCRAM_SHA_512]:
    info = ScramCredentialInfo(mechanism, 4096)
    change = UserScramCredentialUpsertion(user, info, os.fsencode(password))
    admin.alter_user_scram_credentials([change])[user].result()
