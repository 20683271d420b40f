// Package loopback shares out ports and loopback addresses, so that several
// sandboxes can run on one machine.
package loopback

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"strconv"
	"sync"
)

// The blocks lie below Linux's ephemeral range, where an outgoing connection
// could take a port between our choosing it and a program binding it.
const (
	firstPort = 12000
	blockSize = 200
	blocks    = 100
)

// Block is a range of ports and a /24 of loopback addresses that one sandbox has to itself.
type Block struct {
	index int
	// claim listens on the block's first port, which tells other sandboxes that it is taken.
	claim net.Listener

	mu   sync.Mutex
	last int
}

// Claim takes a free block.
func Claim() (*Block, error) {
	for _, index := range rand.Perm(blocks) {
		if claim, err := net.Listen("tcp", Address(firstPort+index*blockSize)); err == nil {
			return &Block{index: index, claim: claim}, nil
		}
	}
	return nil, errors.New("no free block of loopback ports: too many sandboxes are running")
}

// Release gives the block back.
func (b *Block) Release() { b.claim.Close() }

// ServiceCIDR is the range for cluster IPs. The API server dials webhooks at
// their Service's address, so that must be one that needs no routing.
func (b *Block) ServiceCIDR() string { return fmt.Sprintf("127.77.%d.0/24", b.index) }

// Port returns a port that nothing listens on. It goes round the block, so a
// port is not offered again until all the others have been.
func (b *Block) Port() (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for range blockSize {
		b.last = b.last%(blockSize-1) + 1
		port := firstPort + b.index*blockSize + b.last
		if free(port) {
			return port, nil
		}
	}
	return 0, errors.New("the sandbox has no free port left")
}

// free dials and does not listen: a child that is being forked could inherit
// a listener and hold the port for a moment longer.
func free(port int) bool {
	conn, err := net.Dial("tcp", Address(port))
	if err != nil {
		return true
	}
	conn.Close()
	return false
}

// Address returns 127.0.0.1:port.
func Address(port int) string { return net.JoinHostPort("127.0.0.1", strconv.Itoa(port)) }
