# Copy to /etc/grafana/provisioning/dashboards/tailsift.yml.
apiVersion: 1
providers:
  - name: tailsift
    folder: tailsift
    type: file
    options:
      # Where the Debian package and the Compose file put the dashboards.
      path: /usr/share/tailsift/dashboards
