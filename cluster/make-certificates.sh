#!/usr/bin/env bash
# Makes a private certificate authority, one certificate for all members of a Dask cluster, and the Dask settings that
# use them. Whoever can read the folder can run code on the cluster.
#
#   cluster/make-certificates.sh FOLDER [PLACE]    then, on every host:    export DASK_CONFIG=PLACE/dask.yaml
#
# PLACE is where the hosts or containers will find the folder; by default, where it is made. Needs OpenSSL 3.
set -euo pipefail
umask 077

mkdir "${1:?name a new folder for the certificates}"
cd "$1"
place="${2:-$PWD}"
new_certificate=(openssl req -x509 -days 825 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256)

"${new_certificate[@]}" -subj "/CN=dask-ecoc authority" -keyout ca.key -out ca.pem \
  -addext "keyUsage=critical,keyCertSign"
"${new_certificate[@]}" -subj "/CN=dask-ecoc member" -keyout member.key -out member.pem -CA ca.pem -CAkey ca.key \
  -addext "basicConstraints=critical,CA:FALSE"
rm ca.key  # nothing more is to be signed

cat > dask.yaml <<END
distributed:
  comm:
    require-encryption: true
    tls:
      ca-file: "$place/ca.pem"
      scheduler: &member {cert: "$place/member.pem", key: "$place/member.key"}
      worker: *member
      client: *member
END
