# Sign-in, signers and a declared op. Apply it after creating the Secrets:
#
#   kubectl create secret generic oidc --from-file=client-secret
#   kubectl create secret generic signers --from-file=allowed_signers
#   kubectl apply -f examples/config.yaml
apiVersion: boxgate.dev/v1alpha1
kind: PreviewProxyConfig
metadata:
  name: boxgate
spec:
  # The chart sets this from boxlite.existingSecret. Keep the two the same, or leave it out.
  apiKey:
    secretKeyRef: {name: boxlite, key: api-key}
  cookieKeys:
    rotateEvery: 720h
    epoch: 0 # any change signs everyone out
  oidc:
    issuer: https://id.example.com/
    clientId: previews
    audience: boxlite
    clientSecret:
      secretKeyRef: {name: oidc, key: client-secret}
  boxApi:
    allowedSigners:
      secretKeyRef: {name: signers, key: allowed_signers}
    fleetReaders: [operator-opm]
    ops:
      - name: thread.view
        verb: thread-view
        args:
          - {name: id, type: string, required: true, positional: true}
          - {name: limit, type: integer, min: 1, max: 100, default: 20}
