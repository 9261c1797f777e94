# Cookies signed with a key of your own. Change the Secret to rotate it.
#
#   openssl rand -hex 32 | kubectl create secret generic cookie-key --from-file=key=/dev/stdin
apiVersion: boxgate.dev/v1alpha1
kind: PreviewProxyConfig
metadata:
  name: boxgate
spec:
  apiKey:
    secretKeyRef: {name: boxlite, key: api-key}
  cookieKeys:
    secretKeyRef: {name: cookie-key, key: key}
