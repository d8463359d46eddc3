# The site of compose.yaml. docs/streams.md has every key. Passwords go into `.env`.
cameras:
  # front-door: rtsp://admin:${DOOR_PASSWORD}@door.example/live
mqtt: mqtt://edgefas:${MQTT_PASSWORD}@broker
