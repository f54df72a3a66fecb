"""Usage: check_msk_token.py TOKEN

Succeeds if Amazon's own signer makes the same token at the same second, with the region and the
keys in the environment. Only the user agent and the order of the parameters may differ.
"""

import os
import sys
from base64 import urlsafe_b64decode
from datetime import datetime
from unittest.mock import patch

from aws_msk_iam_sasl_signer import MSKAuthTokenProvider


def parts(token):
    address, query = urlsafe_b64decode(token + "==").decode().split("?")
    parameters = dict(parameter.split("=") for parameter in query.split("&"))
    del parameters["User-Agent"]
    return address, parameters


given = parts(sys.argv[1])
signed_at = datetime.strptime(given[1]["X-Amz-Date"], "%Y%m%dT%H%M%SZ")
with patch("botocore.auth.get_current_datetime", return_value=signed_at):
    expected, _ = MSKAuthTokenProvider.generate_auth_token(os.environ["AWS_REGION"])
assert "=" not in sys.argv[1] and given == parts(expected), (given, parts(expected))
