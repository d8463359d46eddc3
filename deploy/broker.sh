#!/bin/sh
# Starts Mosquitto with two users. Only `edgefas` may publish verdicts, so `reader` cannot forge one.
set -eu

for password in "$MQTT_PASSWORD" "$MQTT_READER_PASSWORD"; do
  # The password file's format cannot hold every character.
  case $password in *[!A-Za-z0-9_-]*) password= ;; esac
  if [ ${#password} -lt 16 ]; then
    echo "MQTT_PASSWORD and MQTT_READER_PASSWORD each need 16 or more letters, digits, _ or -." >&2
    exit 2
  fi
done

umask 077
cd "$(mktemp -d)"
printf 'edgefas:%s\nreader:%s\n' "$MQTT_PASSWORD" "$MQTT_READER_PASSWORD" >passwords
mosquitto_passwd -U passwords

cat >rights <<END
user edgefas
topic write edgefas/#
topic write homeassistant/binary_sensor/#

user reader
topic read edgefas/#
topic read homeassistant/#
topic write homeassistant/status
END

cat >mosquitto.conf <<END
listener 1883
allow_anonymous false
password_file $PWD/passwords
acl_file $PWD/rights
END
exec mosquitto -c mosquitto.conf
