"""Usage: aws_server.py PORT QUEUE

Becomes moto, with three buckets whose events reach the queue: plain, sns and bridge. The bucket
silent has none. Prints the keys of a user who may only receive, and of one who may also delete.
"""

import json
import logging
import sys
from threading import Event
from typing import Any

import boto3
from moto.server import ThreadedMotoServer

port, queue = int(sys.argv[1]), sys.argv[2]
logging.getLogger("werkzeug").setLevel(logging.ERROR)
ThreadedMotoServer("127.0.0.1", port, verbose=False).start()


def client(service: str) -> Any:
    return boto3.client(
        service,
        endpoint_url=f"http://127.0.0.1:{port}",
        region_name="us-east-1",
        aws_access_key_id="setup",
        aws_secret_access_key="setup",
    )


def keys_of_new_user(name: str, actions: list[str]) -> list[str]:
    statement = {"Effect": "Allow", "Action": actions, "Resource": "*"}
    policy = json.dumps({"Version": "2012-10-17", "Statement": [statement]})
    iam.create_user(UserName=name)
    iam.put_user_policy(UserName=name, PolicyName=name, PolicyDocument=policy)
    key = iam.create_access_key(UserName=name)["AccessKey"]
    return [key["AccessKeyId"], key["SecretAccessKey"]]


s3, sqs, sns, bridge, iam = map(client, ("s3", "sqs", "sns", "events", "iam"))
sqs.create_queue(QueueName=queue)
queue_arn = f"arn:aws:sqs:us-east-1:123456789012:{queue}"
topic_arn = sns.create_topic(Name="exports")["TopicArn"]
sns.subscribe(TopicArn=topic_arn, Protocol="sqs", Endpoint=queue_arn)
bridge.put_rule(Name="exports", EventPattern=json.dumps({"source": ["aws.s3"]}))
bridge.put_targets(Rule="exports", Targets=[{"Id": "queue", "Arn": queue_arn}])

events = ["s3:ObjectCreated:*", "s3:ObjectRemoved:*"]
wiring: dict[str, object] = {
    "plain": {"QueueConfigurations": [{"QueueArn": queue_arn, "Events": events}]},
    "sns": {"TopicConfigurations": [{"TopicArn": topic_arn, "Events": events}]},
    "bridge": {"EventBridgeConfiguration": {}},
    "silent": {},
}
for bucket, configuration in wiring.items():
    s3.create_bucket(Bucket=bucket)
    s3.put_bucket_notification_configuration(Bucket=bucket, NotificationConfiguration=configuration)

# moto takes the name of the request for that of the permission.
both = ["sqs:ReceiveMessage", "sqs:DeleteMessageBatch"]
users = keys_of_new_user("receiver", both[:1]) + keys_of_new_user("deleter", both)
print("ready", *users, file=sys.stderr, flush=True)
Event().wait()
