// Command release packs capibridge's images and the files of a release, with no
// container engine and no base image. "make image" and "make release" run it.
//
// What it writes depends only on its inputs, so an image's digest is known before it is
// pushed. It is a module of its own to keep the registry client out of the product's.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"
)

func main() {
	var f flags
	flag.StringVar(&f.checkout, "checkout", "../..", "The root of the repository.")
	flag.StringVar(&f.dist, "dist", "dist", "The folder to write to, from that root.")
	flag.StringVar(&f.version, "version", "", "The version.")
	flag.StringVar(&f.image, "image", "", "The image, as REGISTRY/NAME or REGISTRY/NAME:TAG. The tag defaults to the version.")
	flag.StringVar(&f.imagePlatforms, "image-platforms", "", "The images' platforms, each as OS/ARCH.")
	flag.StringVar(&f.cliPlatforms, "cli-platforms", "", "The CLI's platforms, each as OS/ARCH.")
	flag.StringVar(&f.url, "url", "", "Where the release's files will be served. Defaults to its page on GitHub.")
	flag.StringVar(&f.push, "push", "", "Whether to push the images: true or false.")
	flag.Parse()
	command := map[string]func(context.Context, job) error{"image": writeImage, "release": writeRelease}[flag.Arg(0)]
	if command == nil || flag.NArg() != 1 {
		fmt.Fprintln(os.Stderr, "usage: release [FLAGS] image|release")
		os.Exit(2)
	}
	if err := run(f, command); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// job is one run of a command.
type job struct {
	options
	// work is a temporary folder in dist. Results are renamed out of it, so
	// a run that fails leaves the last one's as they were.
	work string
}

func run(f flags, command func(context.Context, job) error) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	o, err := f.parse(ctx)
	if err != nil {
		return err
	}

	if err := os.MkdirAll(o.dist, 0o755); err != nil {
		return fmt.Errorf("DIST: %w", err)
	}
	work, err := os.MkdirTemp(o.dist, ".work-")
	if err != nil {
		return fmt.Errorf("DIST: %w", err)
	}
	defer os.RemoveAll(work)
	return command(ctx, job{options: o, work: work})
}

func writeImage(ctx context.Context, j job) error {
	operator, err := j.operatorImage(ctx)
	if err != nil {
		return err
	}
	if err := operator.save(j.work, j.work); err != nil {
		return err
	}
	file := filepath.Join(j.dist, operator.file)
	if err := os.Rename(filepath.Join(j.work, operator.file), file); err != nil {
		return err
	}
	return j.finish(ctx, file, operator)
}

// finish says what was written, and pushes the images if that was asked for.
func (j job) finish(ctx context.Context, written string, images ...image) error {
	fmt.Println("Wrote", written)
	for _, i := range images {
		if !j.push {
			fmt.Println("Not pushed:", i.byDigest())
			continue
		}
		if err := i.push(ctx); err != nil {
			return err
		}
		fmt.Println("Pushed", i.byDigest())
	}
	if j.repository == placeholderRepository {
		fmt.Fprintf(os.Stderr, "note: no cluster can pull from %s. Set IMAGE to a repository of yours.\n", placeholderRepository)
	}
	return nil
}
