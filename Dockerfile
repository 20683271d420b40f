# One image runs the operator, Cluster API core and the provider, and carries the CLI.
ARG BUILDER=golang:1.26
# The binaries are static.
ARG BASE=scratch

FROM ${BUILDER} AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG VERSION=unknown
RUN make image-root ROOT=/root-dir VERSION=${VERSION}

FROM ${BASE}
COPY --from=build /root-dir/ /
# The public certificate authorities, for a cluster that injects none. CA_BUNDLE is where BUILDER keeps them.
ARG CA_BUNDLE=/etc/ssl/certs/ca-certificates.crt
COPY --from=build ${CA_BUNDLE} /etc/ssl/certs/ca-certificates.crt
LABEL io.openshift.release.operator=true \
      io.k8s.display-name=capibridge \
      io.k8s.description="Moves OpenShift on Nutanix from the Machine API to Cluster API."
USER 65532:65532
ENTRYPOINT ["/usr/bin/capibridge-operator"]
