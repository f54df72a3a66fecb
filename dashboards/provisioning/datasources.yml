# For a Grafana with no Prometheus data source yet.
# Copy to /etc/grafana/provisioning/datasources/tailsift.yml, and set the address.
apiVersion: 1
datasources:
  - name: Prometheus
    uid: prometheus
    type: prometheus
    access: proxy
    url: http://prometheus:9090
    isDefault: true
    jsonData:
      timeInterval: 15s # Prometheus's scrape_interval
