package main

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"maps"
	"path"
	"path/filepath"
	"strconv"
	"strings"
)

const module = "github.com/slurmgate/slurmgate/"

// source is the syntax of a package, without its tests. Type-checking would take a hundred times as long.
type source struct {
	positions *token.FileSet
	files     []*ast.File
	// constants has each constant's expression, also of those in functions.
	constants map[string]ast.Expr
}

func readSource(dir string) (*source, error) {
	s := &source{positions: token.NewFileSet(), constants: map[string]ast.Expr{}}
	paths, err := filepath.Glob(dir + "/*.go")
	if err != nil {
		return nil, err
	}
	for _, name := range paths {
		if strings.HasSuffix(name, "_test.go") {
			continue
		}
		file, err := parser.ParseFile(s.positions, name, nil, parser.ParseComments|parser.SkipObjectResolution)
		if err != nil {
			return nil, err
		}
		s.files = append(s.files, file)
	}
	for _, block := range s.constantBlocks() {
		for _, spec := range block.Specs {
			spec := spec.(*ast.ValueSpec)
			for i, value := range spec.Values {
				s.constants[spec.Names[i].Name] = value
			}
		}
	}
	return s, nil
}

func (s *source) constantBlocks() (blocks []*ast.GenDecl) {
	for _, file := range s.files {
		for node := range ast.Preorder(file) {
			if block, ok := node.(*ast.GenDecl); ok && block.Tok == token.CONST {
				blocks = append(blocks, block)
			}
		}
	}
	return blocks
}

// with returns the source as a function sees it whose parameters have these values.
func (s *source) with(parameters map[string]ast.Expr) *source {
	inner := *s
	inner.constants = maps.Clone(s.constants)
	maps.Copy(inner.constants, parameters)
	return &inner
}

func (s *source) position(node ast.Node) string { return s.positions.Position(node.Pos()).String() }

// text works out a constant string: a literal, a constant of this module, a conversion, or a sum of those.
func (s *source) text(expression ast.Expr) (string, error) {
	switch e := expression.(type) {
	case *ast.BasicLit:
		return strconv.Unquote(e.Value)
	case *ast.Ident:
		if value := s.constants[e.Name]; value != nil {
			return s.text(value)
		}
	case *ast.CallExpr:
		if _, mayBeType := e.Fun.(*ast.Ident); mayBeType && len(e.Args) == 1 {
			return s.text(e.Args[0])
		}
	case *ast.BinaryExpr:
		left, err := s.text(e.X)
		if err != nil {
			return "", err
		}
		right, err := s.text(e.Y)
		return left + right, err
	case *ast.SelectorExpr:
		if dir := s.importedDir(fmt.Sprint(e.X)); dir != "" {
			other, err := readSource(dir)
			if err != nil {
				return "", err
			}
			return other.text(ast.NewIdent(e.Sel.Name))
		}
	}
	return "", fmt.Errorf("%s: make docs cannot work out this text; write it as a constant", s.position(expression))
}

func (s *source) importedDir(name string) string {
	for _, file := range s.files {
		for _, spec := range file.Imports {
			if dir, ours := strings.CutPrefix(strings.Trim(spec.Path.Value, `"`), module); ours && path.Base(dir) == name {
				return dir
			}
		}
	}
	return ""
}
