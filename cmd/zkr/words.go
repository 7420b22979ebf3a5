package main

import (
	"errors"
	"regexp"
	"strings"
	"unicode"
)

// splitLine cuts a line of the shell or of a transaction into words. Unlike a
// system's shell it keeps what is typed, since most words are paths and data:
//
//   - Quotes count only around a whole word, or a whole value after --flag=.
//     Inside double quotes, \" is a quote.
//   - A word that starts with { or [ goes on to the matching bracket, so JSON may have spaces.
//   - A backslash is itself, except that it joins what follows a space to its word.
//
// A line that starts with # has no words.
func splitLine(line string) (words []string, err error) {
	line = strings.TrimSpace(line)
	if strings.Contains(line, "\r") { // or a comment would swallow the whole file
		return nil, errors.New("lines end in CR alone; save the file with LF or CRLF")
	}
	if strings.HasPrefix(line, "#") {
		return nil, nil
	}
	for line != "" {
		var word string
		word, line, err = firstWord(line)
		if err != nil {
			return nil, err
		}
		words, line = append(words, word), strings.TrimLeftFunc(line, unicode.IsSpace)
	}
	return words, nil
}

var (
	flagName     = regexp.MustCompile(`^--[\w-]+=`)
	singleQuoted = regexp.MustCompile(`^'(.*?)'(\s|$)`)
	doubleQuoted = regexp.MustCompile(`^"((?:\\"|[^"])*)"(\s|$)`)
	// A flag is not joined, or the data C:\dir\ would swallow it.
	bareWord = regexp.MustCompile(`^(?:\\ [^\s\\-]|\S)*`)
)

func firstWord(line string) (word, rest string, err error) {
	flag := flagName.FindString(line)
	line = line[len(flag):]
	if match := singleQuoted.FindStringSubmatch(line); match != nil {
		return flag + match[1], line[len(match[0]):], nil
	}
	if match := doubleQuoted.FindStringSubmatch(line); match != nil {
		return flag + strings.ReplaceAll(match[1], `\"`, `"`), line[len(match[0]):], nil
	}
	if strings.IndexAny(line, `'"`) == 0 {
		return "", "", errors.New("a word that starts with a quote must end with one; put the other kind of quote around it to keep it as it is")
	}
	bracketed := line[:bracketsEnd(line)]
	bare := bareWord.FindString(line[len(bracketed):])
	return flag + bracketed + strings.ReplaceAll(bare, `\ `, " "), line[len(bracketed)+len(bare):], nil
}

// bracketsEnd returns where the brackets that text starts with are closed, or else 0.
func bracketsEnd(text string) int {
	if strings.IndexAny(text, "{[") != 0 {
		return 0
	}
	depth, inString := 0, false
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case inString && c == '\\':
			i++
		case c == '"':
			inString = !inString
		case inString:
		case c == '{' || c == '[':
			depth++
		case c == '}' || c == ']':
			depth--
		}
		if depth == 0 {
			return i + 1
		}
	}
	return 0
}
