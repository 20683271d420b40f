package prismsim

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"time"
)

// Server is a simulator's HTTPS listener.
type Server struct {
	// URL is https://Host:Port.
	URL  string
	Host string
	Port int32
	// CAPEM is the certificate of a CA made for this listener.
	CAPEM []byte

	http *http.Server
}

// Listen serves HTTPS on an address such as "127.0.0.1:0". The certificate is
// for the given names and IP addresses; by default, for localhost and the
// listener's own address.
func (s *Sim) Listen(address string, names ...string) (*Server, error) {
	l, err := net.Listen("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("starting the Prism simulator: %w", err)
	}
	addr := l.Addr().(*net.TCPAddr)
	if len(names) == 0 {
		names = []string{addr.IP.String(), "localhost"}
	}
	cert, caPEM, err := issueCertificate(names)
	if err != nil {
		_ = l.Close()
		return nil, fmt.Errorf("making the Prism simulator's certificate: %w", err)
	}
	server := &Server{
		URL: "https://" + addr.String(), Host: addr.IP.String(), Port: int32(addr.Port), CAPEM: caPEM,
		// Tests of trust fail handshakes on purpose.
		http: &http.Server{Handler: s, ReadHeaderTimeout: time.Minute, ErrorLog: log.New(io.Discard, "", 0)},
	}
	config := &tls.Config{Certificates: []tls.Certificate{cert}, MinVersion: tls.VersionTLS12}
	go func() { _ = server.http.Serve(tls.NewListener(l, config)) }() // It ends with Close.
	return server, nil
}

// Client returns an HTTP client that trusts the server.
func (s *Server) Client() *http.Client {
	pool := x509.NewCertPool()
	pool.AppendCertsFromPEM(s.CAPEM)
	return &http.Client{Transport: &http.Transport{
		TLSClientConfig:     &tls.Config{RootCAs: pool, MinVersion: tls.VersionTLS12},
		MaxIdleConnsPerHost: 64,
	}}
}

// Close stops listening and closes every connection. The simulator lives on.
func (s *Server) Close() { _ = s.http.Close() }

func issueCertificate(names []string) (cert tls.Certificate, caPEM []byte, err error) {
	caKey, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return cert, nil, err
	}
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return cert, nil, err
	}
	from, until := time.Now().Add(-time.Hour), time.Now().AddDate(1, 0, 0)
	ca := &x509.Certificate{
		Subject: pkix.Name{CommonName: "Simulated Prism Central CA"}, NotBefore: from, NotAfter: until,
		IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	}
	leaf := &x509.Certificate{
		Subject: pkix.Name{CommonName: "Simulated Prism Central"}, NotBefore: from, NotAfter: until,
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}
	for _, name := range names {
		if ip := net.ParseIP(name); ip != nil {
			leaf.IPAddresses = append(leaf.IPAddresses, ip)
		} else {
			leaf.DNSNames = append(leaf.DNSNames, name)
		}
	}
	caDER, err := x509.CreateCertificate(rand.Reader, ca, ca, &caKey.PublicKey, caKey)
	if err != nil {
		return cert, nil, err
	}
	der, err := x509.CreateCertificate(rand.Reader, leaf, ca, &key.PublicKey, caKey)
	if err != nil {
		return cert, nil, err
	}
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key}, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: caDER}), nil
}
