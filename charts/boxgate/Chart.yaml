apiVersion: v2
name: boxgate
description: The front door to sandboxes. A preview proxy, and a controller that rolls its keys and settings.
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
keywords: [proxy, sandbox, preview, boxlite]
