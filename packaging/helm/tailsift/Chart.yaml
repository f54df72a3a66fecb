apiVersion: v2
name: tailsift
description: Tails files and buckets into Kafka, record by record and exactly once
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.25.0-0"
keywords: [kafka, csv, ingestion, tail, exactly-once]
